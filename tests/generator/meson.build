if not is_variable('kvm_program')
  subdir_done()
endif

test(
  'random kernels',
  python,
  args: [
    '-B', '-m', 'generator', '--kvm', kvm_program.full_path(), '--require-device', '--seed', '1',
    '--count', get_option('b_sanitize') == 'none' ? '300' : '60',
    '--output', meson.current_build_dir() / 'shrunk',
  ],
  depends: kvm_program,
  workdir: tests_folder,
  suite: 'generator',
  timeout: 600,
)

test(
  'planted faults are found and shrunk',
  python,
  args: ['-B', '-m', 'unittest', 'generator.test_generator'],
  env: {'KVM': kvm_program.full_path()},
  depends: kvm_program,
  workdir: tests_folder,
  suite: 'generator',
  timeout: 600,
)
