if not is_variable('kvm_program')
  subdir_done()
endif

# kvm with each array against a page that may not be touched.
guarded_functions = ['vm_block_create', 'vm_block_free'] + (has_vulkan ? ['vk_allocate', 'vk_free'] : [])
guarded_kvm = executable(
  'guarded_kvm',
  'guard_pages.c',
  objects: kvm_program.extract_all_objects(recursive: false),
  c_args: has_vulkan ? '-DGUARDS_VULKAN' : [],
  include_directories: private_includes,
  link_with: [tool_common, array_formats, kvmrt_parts],
  link_args: '-Wl,--wrap=' + ',--wrap='.join(guarded_functions),
  link_depends: native_programs,
  dependencies: [vm_dependencies, libpng, libm, threads],
)

test(
  'random kernels',
  python,
  args: [
    '-B', '-m', 'generator', '--kvm', guarded_kvm.full_path(), '--require-device', '--seed', '1',
    '--count', get_option('b_sanitize') == 'none' ? '300' : '60',
    '--output', meson.current_build_dir() / 'shrunk',
  ],
  depends: guarded_kvm,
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
