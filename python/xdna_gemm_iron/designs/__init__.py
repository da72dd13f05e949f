"""The whole-array GEMM on mlir-aie's IRON API, with a module for each dataflow.

    python -m designs.plain SPEC.json OUT.mlir

One configuration of the array serves every shape. Only the runtime sequence depends on the launch, and it is
the library's own schedule (src/dataflow/), so that the library can encode other shapes. The build runs a copy
of this folder, so nothing here imports from the package around it.
"""
