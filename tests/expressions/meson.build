expressions = ['expressions', '--kvm', kvm_program.full_path(), '--output', meson.current_build_dir() / 'differing']
driver_cases = ['conformance', '--kvm', kvm_program.full_path(), tests_folder / 'conformance/drivers']
on_lavapipe = ['--device', 'vulkan', '--require-device']

# name: [suite, a Python module and its arguments, environment]
expression_tests = {}
if has_cuda
  expression_tests += {
    'known faults in SASS': ['cuda', ['expressions.test_sass'], {'KVM': kvm_program.full_path()}],
    'expressions in SASS': ['cuda', [expressions, '--seed', '1', '--count', '1500'], {}],
    'more expressions in SASS': ['thorough', [expressions, '--seed', '2', '--count', '10500'], {}],
  }
endif
if has_vulkan
  expression_tests += {
    'known faults on lavapipe': ['vulkan', [driver_cases, on_lavapipe], vulkan_environment],
    'expressions on lavapipe': ['vulkan', [expressions, on_lavapipe, '--seed', '1', '--count', '700'], vulkan_environment],
    'more expressions on lavapipe': [
      'thorough', [expressions, on_lavapipe, '--seed', '2', '--count', '4900'], vulkan_environment,
    ],
  }
endif
foreach name, run : expression_tests
  test(
    name,
    python,
    args: ['-B', '-m', run[1]],
    env: run[2],
    depends: kvm_program,
    workdir: tests_folder,
    suite: run[0],
    timeout: 600,
  )
endforeach
