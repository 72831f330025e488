repos:
  - repo: local
    hooks:
      - id: lint
        name: .ci/lint
        entry: .ci/lint
        language: script
        pass_filenames: false
