# Our own side of the benchmark. run.py builds the other peers, whose compilers are optional.
foreach driver : ['workloads', 'overheads']
  executable(driver, driver + '.c', 'kvmrt/peer.c', dependencies: [kvmrt, libm])
endforeach
executable('stopwatch', 'stopwatch.c')

# No test runs the benchmark, so these keep its kernels from going stale.
foreach name : [
  'hist_private', 'histogram', 'mandelbrot', 'matmul', 'nbody', 'one_line', 'overheads', 'reduce', 'stencil', 'walk',
]
  test(
    'assemble ' + name,
    kasm_program,
    args: [files('kvmrt' / name + '.kasm'), '-o', meson.current_build_dir() / name + '.kbc'],
    suite: 'bench',
  )
endforeach
