# Our own side of the benchmark. run.py builds the other peers, whose compilers are optional.
foreach driver : ['workloads', 'overheads']
  executable(driver, driver + '.c', 'kvmrt/peer.c', dependencies: [kvmrt, libm])
endforeach
executable('stopwatch', 'stopwatch.c')
