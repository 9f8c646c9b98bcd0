# What the GPU executors share at run time. It needs nothing else of the VM.
gpu_runtime_lib = static_library(
  'gpu_runtime',
  'batch.c',
  'launch.c',
  'pacing.c',
  dependencies: bytecode,
  kwargs: part_options,
)
gpu_runtime = declare_dependency(link_with: gpu_runtime_lib, dependencies: bytecode)
