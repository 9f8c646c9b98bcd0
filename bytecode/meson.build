subdir('math')

bytecode_lib = static_library(
  'bytecode',
  math_sources,
  'builder.c',
  'code.c',
  'eval.c',
  'module.c',
  'ops.c',
  'report.c',
  'support/arena.c',
  'support/error.c',
  'support/map.c',
  'types.c',
  dependencies: [libm, xxhash],
  kwargs: part_options,
)
bytecode = declare_dependency(
  link_with: bytecode_lib,
  include_directories: private_includes,
  dependencies: [libm, xxhash],
)

install_headers('include/kvmrt/ops.def', 'include/kvmrt/types.h', subdir: 'kvmrt')
