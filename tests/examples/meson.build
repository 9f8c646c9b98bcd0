# The library and the examples on every device, against NumPy.

# name: [environment, what it needs built]
example_devices = {'cpu:interp': [{}, []]}
# A sanitizer sees nothing of the code that the other devices run, and their own suites cover their executors.
if get_option('b_sanitize') == 'none'
  if native_programs.length() > 0
    example_devices += {'cpu:native': [{}, native_programs]}
  endif
  if has_vulkan
    example_devices += {'vulkan': [vulkan_environment, []]}
  endif
  if has_cuda
    example_devices += {'cuda': [cuda_standin_environment, [cuda_standin]]}
  endif
endif

example_environment = {
  'KVM': kvm_program.full_path(),
  'KASM': kasm_program.full_path(),
  'KVM_SANITIZERS': get_option('b_sanitize'),
  'PYTHONPATH': tests_folder / 'cli',
  'OPENBLAS_NUM_THREADS': '1',
}
foreach device, setting : example_devices
  foreach name : ['library', 'examples']
    test(
      '@0@ on @1@'.format(name, device.replace(':', ' ')),
      python,
      args: ['-B', files('test_' + name + '.py')],
      # The CPU's routines would keep the library's kernels from running on it.
      env: example_environment + setting[0] + {'KVM_TEST_DEVICE': device, 'KVM_SKIP_PASSES': 'routines'},
      depends: [kvm_program, kasm_program, setting[1]],
      suite: 'examples',
      timeout: 600,
    )
  endforeach
endforeach

test(
  'library routines',
  python,
  args: ['-B', files('test_routines.py')],
  env: example_environment,
  depends: [kvm_program, kasm_program],
  suite: ['examples', 'threads'],
  timeout: 600,
)

mpirun = find_program('mpirun', required: get_option('tests').enabled() and not get_option('mpi').disabled())
if is_variable('mpi_particles') and mpirun.found()
  test(
    'particles on MPI ranks',
    python,
    args: ['-B', files('test_mpi.py')],
    env: example_environment + {'MPIRUN': mpirun.full_path(), 'MPI_PARTICLES': mpi_particles.full_path()} + (
      has_cuda ? {'CUDA_STANDIN': cuda_standin_environment['LD_LIBRARY_PATH']} : {}
    ),
    depends: [mpi_particles, has_cuda ? cuda_standin : []],
    suite: 'examples',
    timeout: 600,
  )
else
  warning('no MPI: its example is not tested')
endif
