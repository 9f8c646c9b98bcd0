# Each of these uses the public headers alone.
executable('first', 'embedding/first.c', dependencies: kvmrt)
executable('run', 'embedding/run.c', dependencies: kvmrt)
executable('event_loop', 'embedding/event_loop.c', dependencies: [kvmrt, libuv])

mpi = dependency('mpi', language: 'c', include_type: 'system', required: get_option('mpi'))
if mpi.found()
  mpi_particles = executable('mpi_particles', 'embedding/mpi_particles.c', dependencies: [kvmrt, mpi])
endif

example_executor_source = files('executor/example.c')
example_executor = shared_module('example', example_executor_source, name_prefix: '', dependencies: [kvmrt, libm])
