site_name: ragged
site_description: Nested sequences of unequal length, for Python
strict: true
exclude_docs: "*.py"
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.footer, toc.integrate]
  palette:
    primary: teal

extra_css: [style.css]

nav:
  - Home: index.md
  - tutorial.md
  - recipes.md
  - Topics:
      - tensors.md
      - validation.md
      - operations.md
      - arrays.md
      - text.md
      - files.md
      - records.md
      - command.md
      - torch.md
      - transformers.md
      - gpu.md
  - Migrating:
      - migrating.md
      - paddle.md
  - Reference:
      - api.md
      - performance.md
      - limits.md
      - contributing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [docs/fence_examples.py]
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_toc_entry: false
            show_source: false
