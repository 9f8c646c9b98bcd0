dl = dependency('dl', required: get_option('cuda'))
has_cuda = get_option('cuda').require(
  dl.found() and cc.sizeof('void *') == 8,
  error_message: 'the CUDA executor needs dlopen and a 64-bit machine',
).allowed()
if not has_cuda
  subdir_done()
endif

exec_cuda_lib = static_library(
  'exec_cuda',
  'device.c',
  'driver/loader.c',
  'execute.c',
  'executor.c',
  'kernel.c',
  'memory.c',
  'ptx/flow.c',
  'ptx/memory.c',
  'ptx/module.c',
  'ptx/operations.c',
  'ptx/target.c',
  'ptx/writer.c',
  'queue.c',
  'sharing.c',
  'transfer.c',
  'translate.c',
  dependencies: [bytecode, gpu_runtime, libuv, dl],
  kwargs: part_options,
)
