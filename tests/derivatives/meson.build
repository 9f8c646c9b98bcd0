forms = executable('test_forms', 'test_forms.c', dependencies: [check, bytecode, assembler])
test('forms of derivatives', forms, suite: 'derivatives', env: unit_environment)

if not has_python
  subdir_done()
endif

is_sanitized = get_option('b_sanitize') != 'none'

# name: [the arguments, more environment, the suite]
derivative_runs = {
  'of kernels': [['unittest', 'derivatives.test_kernels', 'derivatives.test_spectra'], {}, 'derivatives'],
  'of random programs': [['derivatives', '--count', is_sanitized ? '40' : '150'], {}, 'derivatives'],
  'of more random programs': [['derivatives', '--seed', '1000', '--count', '250'], {}, 'thorough'],
}
if native_programs.length() > 0
  derivative_runs += {
    'in native code': [['derivatives', '--count', '2', '--devices', 'cpu:interp,cpu:native'], {}, 'thorough'],
  }
endif
if has_cuda
  derivative_runs += {
    'on cuda': [['derivatives', '--count', '10', '--devices', 'cpu:interp,cuda'], cuda_standin_environment, 'thorough'],
  }
endif
if is_variable('vulkan_standin')
  derivative_runs += {
    'on vulkan': [
      ['derivatives', '--count', '15', '--devices', 'cpu:interp,vulkan'], vulkan_standin_environment, 'thorough',
    ],
  }
endif
foreach name, run : derivative_runs
  test(
    'derivatives ' + name,
    find_program(python_launcher),
    args: ['-B', '-m', run[0]],
    env: {'KVM_DEVICE': 'cpu:interp'} + run[1],
    depends: [python_package, cuda_standin, get_variable('vulkan_standin', [])],
    workdir: tests_folder,
    suite: run[2],
    timeout: 600,
  )
endforeach
