"""Prints a Markdown table of ragged's speed beside its peers'."""

import argparse
import logging
import warnings

import ragged as rg

_ALSO_CHECKED = "copies", "corpus", "recipes", "attention", "planning", "enabled", "prefixes"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regex for rows, or for sections")
    parser.add_argument("--conllu", metavar="FILE", help="add rows with its sentences")
    parser.add_argument("--length", type=float, default=20, help="of a sentence in --batch")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="on small inputs, only check results")
    mode.add_argument("--batch", action="store_true", help="time calls on 32 sentences instead")
    mode.add_argument("--copies", action="store_true", help="time kernels against a copy")
    mode.add_argument("--corpus", action="store_true", help="time work on a whole corpus")
    mode.add_argument("--recipes", action="store_true", help="time the manual's recipes")
    mode.add_argument("--attention", action="store_true", help="time attention")
    mode.add_argument("--enabled", action="store_true", help="time real models, with enable")
    mode.add_argument("--prefixes", action="store_true", help="time prompts that are shared")
    mode.add_argument("--gpu", action="store_true", help="time the CUDA kernels instead")
    mode.add_argument("--planning", action="store_true", help="time the host's work for the GPU")
    mode.add_argument("--plot", metavar="FILE", help="draw throughput against sequence length")
    mode.add_argument("--growth", action="store_true", help="time ten times the input")
    mode.add_argument("--streams", action="store_true", help="weigh check, iter_batches and Writer")
    mode.add_argument("--page", metavar="FILE", help="write all the CPU's tables to a page")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="torch")
    logging.getLogger("torch.fx._symbolic_trace").disabled = True

    rg.show_config()
    # Each has peers that the other does not need.
    if arguments.gpu:
        try:
            rg.tensor([[0]]).to("cupy")
        except rg.BackendError as error:
            parser.error(str(error))
        from benchmarks import gpu, gpu_attention, gpu_models

        gpu.report(arguments.only)
        gpu_attention.report(arguments.only)
        gpu_models.report(arguments.only)
    elif arguments.plot or arguments.growth:
        from benchmarks import scaling

        scaling.plot(arguments.plot) if arguments.plot else scaling.growth()
    elif arguments.page:
        from benchmarks import results_page

        results_page.write(arguments.page, arguments.only, arguments.conllu)
    elif arguments.streams:
        from benchmarks import streams

        streams.report()
    elif not any(vars(arguments)[name] for name in _ALSO_CHECKED):
        from benchmarks import batch, cpu

        if not arguments.batch:
            cpu.report(arguments.only, arguments.check, arguments.conllu)
        if arguments.batch or arguments.check:
            batch.report(arguments.only, arguments.check, arguments.length)
    if arguments.copies or arguments.check:
        from benchmarks import copies

        copies.report(arguments.only, arguments.check, arguments.conllu)
    if arguments.corpus or arguments.check:
        from benchmarks import corpus

        corpus.report(arguments.only, arguments.check)
    if arguments.recipes or arguments.check:
        from benchmarks import recipes

        recipes.report(arguments.only, arguments.check)
    if arguments.planning or arguments.check:
        from benchmarks import planning

        planning.report(arguments.only, arguments.check)
    if arguments.attention or arguments.check:
        from benchmarks import attention

        attention.report(arguments.only, arguments.check, arguments.conllu)
    if arguments.enabled or arguments.check:
        from benchmarks import enabled

        enabled.report(arguments.only, arguments.check, arguments.conllu)
    if arguments.prefixes or arguments.check:
        from benchmarks import prefixes

        prefixes.report(arguments.only, arguments.check, arguments.conllu)


if __name__ == "__main__":
    main()
