# Our own side of the benchmark, and CUDA C's host side. run.py builds the rest, whose compilers are optional.
shrinks = '-DBENCH_SHRINKS'
foreach driver : ['workloads', 'overheads']
  executable(driver, driver + '.c', 'kvmrt/peer.c', c_args: shrinks, dependencies: [kvmrt, libm])
  if has_cuda
    executable(
      'cuda_' + driver,
      driver + '.c',
      'cuda/peer.c',
      c_args: shrinks,
      include_directories: '../..',
      dependencies: [dl, libm],
    )
  endif
endforeach
executable(
  'unchecked',
  'workloads.c',
  'kvmrt/peer.c',
  'kvmrt/unchecked.c',
  include_directories: private_includes,
  link_with: kvmrt_parts,
  link_args: '-Wl,--wrap=cpu_compile',
  dependencies: vm_dependencies + [libm],
  build_by_default: false,
)
executable('long_walks', 'long_walks.c', c_args: shrinks, dependencies: kvmrt)
executable('stopwatch', 'stopwatch.c')
executable('smoke', 'smoke.c', dependencies: kvmrt)

# No test runs the benchmark, so these keep its kernels from going stale.
foreach name : ['ordinary/kernels', 'sums/mpm', 'sums/scatter']
  test('verify ' + name, kvm_program, args: ['info', files(name + '.kasm')], suite: 'bench')
endforeach
test('verify strides', kvm_program, args: ['info', files('compiled/strides.kasm')], suite: 'bench')
foreach name : [
  'calls', 'hist_private', 'histogram', 'mandelbrot', 'matmul', 'nbody', 'one_line', 'overheads', 'reduce', 'stencil', 'walk',
]
  test(
    'assemble ' + name,
    kasm_program,
    args: [files('kvmrt' / name + '.kasm'), '-o', meson.current_build_dir() / name + '.kbc'],
    suite: 'bench',
  )
endforeach

if has_cuda and has_vulkan
  executable(
    'launch_code',
    'compiled/launch_code.c',
    link_with: exec_cuda_lib,
    dependencies: [assembler, bytecode, exec_vulkan],
    build_by_default: false,
  )
endif
