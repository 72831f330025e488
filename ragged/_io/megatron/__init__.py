"""Megatron's token corpus: the tokens end to end in a .bin file, and their LoD in an .idx file."""
