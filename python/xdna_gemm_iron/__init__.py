"""Builds an xdna-gemm manifest with the user's install of mlir-aie. docs/bundles.md is the manual.

It runs inside that install's Python environment, so it needs only the standard library. The exception is
designs/, which holds scripts for that install.
"""
