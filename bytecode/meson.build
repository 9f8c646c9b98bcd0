subdir('math')

bytecode_lib = static_library(
  'bytecode',
  math_sources,
  'analysis/flow.c',
  'analysis/search.c',
  'builder.c',
  'code.c',
  'eval.c',
  'format/read.c',
  'format/write.c',
  'module.c',
  'ops.c',
  'passes/scalarize.c',
  'report/line.c',
  'report/number.c',
  'report/trap.c',
  'support/arena.c',
  'support/error.c',
  'support/map.c',
  'support/utf8.c',
  'types.c',
  'verify/calls.c',
  'verify/declarations.c',
  'verify/faults.c',
  'verify/paths.c',
  'verify/structure.c',
  'verify/types.c',
  'verify/uniformity.c',
  'verify/verify.c',
  dependencies: [libm, xxhash],
  kwargs: part_options,
)
bytecode = declare_dependency(
  link_with: bytecode_lib,
  include_directories: private_includes,
  dependencies: [libm, xxhash],
)

install_headers('include/kvmrt/ops.def', 'include/kvmrt/types.h', subdir: 'kvmrt')
