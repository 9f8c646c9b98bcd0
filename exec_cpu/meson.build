# The frame holds every type in turn, and no step reads the float exception flags.
interp_args = ['-fno-strict-aliasing', '-fno-trapping-math'] + cc.get_supported_arguments('-Wno-tsan')

# isa.c checks for the same features before it chooses one.
instruction_sets = {'generic': []}
if host_machine.cpu_family() == 'x86_64'
  avx2_args = ['-mavx2', '-mfma', '-mbmi', '-mbmi2', '-mpopcnt', '-mf16c']
  # Without a tuning, GCC splits unaligned loads, and stops at 256 bits.
  instruction_sets += {
    'avx2': avx2_args + ['-mtune=skylake'],
    'avx512': avx2_args + [
      '-mavx512f', '-mavx512dq', '-mavx512cd', '-mavx512bw', '-mavx512vl',
      '-mtune=skylake-avx512', '-mprefer-vector-width=512',
    ],
  }
endif

simd_objects = []
foreach isa, isa_args : instruction_sets
  simd_objects += static_library(
    'simd_' + isa,
    'interp/simd/arithmetic.c',
    'interp/simd/chain.c',
    'interp/simd/comparisons.c',
    'interp/simd/masks.c',
    'interp/simd/memory.c',
    'interp/simd/narrow.c',
    'interp/simd/run.c',
    'interp/simd/sums.c',
    'interp/simd/warps.c',
    'routines/scan_loops.c',
    c_args: interp_args + isa_args + ['-DCPU_ISA=' + isa],
    kwargs: part_options,
  ).extract_all_objects(recursive: false)
endforeach

subdir('check')
subdir('native')

exec_cpu_lib = static_library(
  'exec_cpu',
  'cpu.c',
  'emit.c',
  'interp/allocate.c',
  'interp/atomics.c',
  'interp/chain.c',
  'interp/collective.c',
  'interp/compile.c',
  'interp/emit_flow.c',
  'interp/emit_work.c',
  'interp/flow.c',
  'interp/frame.c',
  'interp/join_blocks.c',
  'interp/layout.c',
  'interp/patterns.c',
  'interp/reassociate.c',
  'interp/report.c',
  'interp/scalar.c',
  'interp/select.c',
  'interp/tallies.c',
  'isa.c',
  'routines/radix.c',
  'routines/routines.c',
  'routines/scan.c',
  'routines/sort.c',
  'sums/buckets.c',
  'sums/collect.c',
  'sums/finish.c',
  'sums/launch.c',
  'sums/long_integer.c',
  'sums/slabs.c',
  check_sources,
  native_sources,
  objects: simd_objects,
  c_args: interp_args + native_args,
  dependencies: [bytecode, libuv],
  kwargs: part_options,
)
exec_cpu = declare_dependency(link_with: exec_cpu_lib, dependencies: [bytecode, libuv])
