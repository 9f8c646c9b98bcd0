# The conformance suite has the fixed cases, in conformance/sums.
if not has_python
  subdir_done()
endif

# name: [device, environment, what it needs built, how many scatters, suite]
sum_runs = {
  'cpu interp': ['cpu:interp', {}, [], '150', 'sums'],
  'cpu generic': ['cpu:interp', {'KVM_CPU_ISA': 'generic', 'KVM_SKIP_PASSES': 'all'}, [], '50', 'sums'],
  'the model, pausing': ['model:bare-pausing', model_environment, [gpu_model], '20', 'sums'],
}
if get_option('b_sanitize') == 'none'
  if native_programs.length() > 0
    sum_runs += {'cpu changing tier': ['cpu', {'KVM_NATIVE_AFTER': '3'}, native_programs, '60', 'sums']}
  endif
  if has_cuda
    sum_runs += {
      'cuda': ['cuda', cuda_standin_environment, [cuda_standin], '60', 'sums'],
      'cuda with no fuel': ['cuda', cuda_standin_environment + {'KVM_FUEL': '1'}, [cuda_standin], '60', 'thorough'],
    }
  endif
  if has_vulkan
    sum_runs += {'vulkan': ['vulkan', vulkan_environment + {'GALLIVM_PERF': 'nopt'}, [], '30', 'thorough']}
  endif
endif

fluid_sample = ['--particles', '300', '--steps', '3']
foreach name, run : sum_runs
  sum_options = {
    'env': run[1] + {'KVM_DEVICE': run[0], 'OPENBLAS_NUM_THREADS': '1'},
    'depends': [python_package, run[2]],
    'workdir': tests_folder,
    'suite': run[4],
    'timeout': 600,
  }
  sum_arguments = ['-B', '-m', 'sums.scatters', '--device', run[0], '--count', run[3], '--terms', '1000']
  test('scatters on ' + name, find_program(python_launcher), args: sum_arguments, kwargs: sum_options)
  if name in ['cpu interp', 'cpu changing tier', 'cuda', 'vulkan']
    test('scratch on ' + name, find_program(python_launcher), args: ['-B', '-m', 'sums.test_scratch'], kwargs: sum_options)
    test('fluid on ' + name, find_program(python_launcher), args: ['-B', '-m', 'sums.fluid', fluid_sample, run[0]], kwargs: sum_options)
  endif
endforeach

test('owned elements', find_program(python_launcher), args: ['-B', files('test_ownership.py')], depends: python_package, suite: 'sums')
