if not has_vulkan
  subdir_done()
endif

# A libvulkan.so.1 that interprets SPIR-V, for tests alone. Sanitizers would slow every kernel.
vulkan_standin = shared_library(
  'vulkan',
  'base.c', '../cuda_standin/garbage.c',
  'driver/commands.c', 'driver/device.c', 'driver/memory.c', 'driver/pipelines.c',
  'machine/access.c', 'machine/floating.c', 'machine/integer.c', 'machine/module.c', 'machine/thread.c',
  'machine/workgroup.c',
  soversion: '1',
  include_directories: include_directories('../..'),
  implicit_include_directories: false,
  # The API's functions have many parameters that a stand-in has no use for.
  c_args: '-Wno-unused-parameter',
  link_args: '-Wl,-Bsymbolic',
  dependencies: [libm, threads],
  override_options: ['b_sanitize=none', 'optimization=2'],
)
vulkan_standin_environment = {'LD_LIBRARY_PATH': meson.current_build_dir()}

on_standin = ['--kvm', kvm_program.full_path(), '--device', 'vulkan', '--require-device']
standin_cases = ['conformance', on_standin, '--heavy', 'never']
standin_kernels = ['generator', on_standin, '--only-devices', '--output', meson.current_build_dir() / 'shrunk']
group_cases = []
foreach folder : ['conformance/blocks', 'conformance/drivers', 'conformance/warps', 'gpu_model/cases']
  group_cases += tests_folder / folder
endforeach

# name: [suite, a Python module and its arguments, environment]
vulkan_standin_tests = {
  'refusals': ['standin', ['unittest', 'vulkan_standin.test_standin'], {'KVM': kvm_program.full_path()}],
  'warps and blocks': ['vulkan', [standin_cases, group_cases], {}],
  'random kernels': ['vulkan', [standin_kernels, '--seed', '7', '--count', '40'], {}],
  # All of them would take minutes.
  'conformance': ['thorough', [standin_cases, all_cases], {'KVM_TEST_SAMPLE': '4'}],
  'conformance, flushing and pausing': [
    'thorough', [standin_cases, tests_folder / 'conformance'], {'VULKAN_STANDIN_FLUSHES': '1', 'KVM_FUEL': '99'},
  ],
  'random kernels, pausing': ['thorough', [standin_kernels, '--seed', '8', '--count', '200'], {'KVM_FUEL': '1'}],
}
foreach name, run : vulkan_standin_tests
  test(
    'vulkan stand-in ' + name,
    python,
    args: ['-B', '-m', run[1]],
    env: vulkan_standin_environment + run[2],
    depends: [vulkan_standin, written_cases, kvm_program],
    workdir: tests_folder,
    suite: run[0],
    timeout: 900,
  )
endforeach
