"""Prints a Markdown table of ragged's speed beside its peers'."""

import argparse
import logging
import warnings

import ragged as rg


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regex for 'operation workload'")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="on small inputs, only check results")
    mode.add_argument("--gpu", action="store_true", help="time the CUDA kernels instead")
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
        from benchmarks import gpu

        gpu.report(arguments.only)
    else:
        from benchmarks import cpu

        cpu.report(arguments.only, arguments.check)


if __name__ == "__main__":
    main()
