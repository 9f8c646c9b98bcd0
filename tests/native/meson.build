if native_programs.length() == 0 or not is_variable('kvm_program')
  subdir_done()
endif

test(
  'native api',
  executable('test_native', 'test_native.c', link_with: api_fixture, kwargs: api_options),
  depends: native_programs,
  env: {'CK_DEFAULT_TIMEOUT': '120'},
  suite: ['native', 'threads', 'hardware'],
  timeout: 600,
)

native_cases = ['conformance', '--kvm', kvm_program.full_path(), '--heavy', 'never']
native_kernels = ['generator', '--kvm', kvm_program.full_path(), '--output', meson.current_build_dir() / 'shrunk']
compiled = ['--device', 'cpu:native']
interpreted = ['--device', 'cpu:interp']
specialised = {'KVM_SPECIALISE_AFTER': '1'}
only_specialised = ['--device', 'cpu:interp KVM_SPECIALISE_AFTER=1', '--only-devices']
written = written_cases.full_path()

# name: [suite, a Python module and its arguments, environment]
native_tests = {
  'tiers': ['native', ['unittest', 'native.test_tiers'], {}],
  'code': ['native', ['unittest', 'native.test_code'], {}],
  'random grids': ['thorough', ['native.grids', '--kvm', guarded_kvm.full_path(), '--seed', '1', '--count', '32'], {}],
  'conformance': ['native', [native_cases, compiled, tests_folder / 'conformance', written / 'blocks'], {}],
  'random kernels': ['native', [native_kernels, compiled, '--seed', '4', '--count', '8'], {}],
  'specialising': ['native', ['unittest', 'native.test_specialising'], {}],
  'conformance, specialised': ['native', [native_cases, interpreted, tests_folder / 'conformance'], specialised],
  'random kernels, specialised': ['thorough', [native_kernels, only_specialised, '--seed', '6', '--count', '100'], {}],
  'written cases': ['thorough', [native_cases, compiled, written], {}],
  'random kernels, changing tier': [
    'thorough', [native_kernels, '--device', 'cpu', '--seed', '5', '--count', '40'], {'KVM_NATIVE_AFTER': '1'},
  ],
}
foreach name, run : native_tests
  test(
    'native ' + name,
    python,
    args: ['-B', '-m', run[1]],
    env: run[2] + {
      'KVM': kvm_program.full_path(),
      'KASM': kasm_program.full_path(),
      'KVM_BUILT_COMPILER': native_programs[0].full_path(),
      'PYTHONPATH': tests_folder / 'cli',
    },
    depends: [kvm_program, guarded_kvm, written_cases, native_programs],
    workdir: tests_folder,
    suite: [run[0], 'hardware'],
    timeout: 900,
  )
endforeach
