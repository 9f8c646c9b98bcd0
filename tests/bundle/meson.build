if not is_variable('kvm_program')
  subdir_done()
endif

resident_kvm = executable(
  'resident_kvm',
  'resident.c',
  objects: kvm_program.extract_all_objects(recursive: false),
  link_with: [tool_common, array_formats],
  link_args: '-Wl,--wrap=main',
  dependencies: [kvmrt_static, libpng, libm, threads],
)

# device: its environment
stopping_devices = {}
if has_cuda
  stopping_devices += {'cuda': cuda_standin_environment}
  test(
    'resident kvm',
    python,
    args: ['-B', '-m', 'unittest', 'bundle.test_resident'],
    env: cuda_standin_environment + {'KVM': kvm_program.full_path(), 'KVM_TEST_RESIDENT': resident_kvm.full_path()},
    depends: [resident_kvm, cuda_standin],
    workdir: tests_folder,
    suite: 'cuda',
  )
  tools_folder = meson.project_source_root() / 'tools'
  test(
    'the bundle on a slow device',
    python,
    args: ['-B', '-m', 'unittest', 'bundle.test_sizes'],
    env: cuda_standin_environment + {'KVM': kvm_program.full_path(), 'PYTHONPATH': tests_folder},
    depends: [kvm_program, cuda_standin],
    workdir: tools_folder / 'bundle',
    suite: 'thorough',
    timeout: 300,
  )
  cuda_twin = executable(
    'cuda_twin',
    tools_folder / 'bench/cuda/twin.c',
    include_directories: '../..',
    dependencies: [dl, libm],
  )
  test(
    'kernels and their twins in CUDA C',
    python,
    args: ['-B', '-m', 'unittest', 'bundle.test_twins'],
    env: cuda_standin_environment + {
      'KVM_BUILD_ROOT': meson.project_build_root(),
      'PYTHONPATH': '@0@/bench:@0@/bundle'.format(tools_folder),
    },
    depends: [cuda_twin, kvm_program, cuda_standin],
    workdir: tests_folder,
    suite: 'thorough',
    timeout: 300,
  )
endif
if has_vulkan
  stopping_devices += {'vulkan': vulkan_standin_environment}
endif
foreach device, environment : stopping_devices
  test(
    'stopping on ' + device,
    python,
    args: [
      '-B', '-m', 'conformance', tests_folder / 'stopping', '--kvm', kvm_program.full_path(), '--device', device,
      '--require-device',
    ],
    env: environment,
    depends: [kvm_program, device == 'cuda' ? cuda_standin : vulkan_standin],
    workdir: tests_folder,
    suite: device == 'cuda' ? 'cuda' : 'thorough',
    timeout: 600,
  )
endforeach
