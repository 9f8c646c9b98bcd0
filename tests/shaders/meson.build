# Shaders, against lavapipe running them directly.
glslc = find_program('glslc', required: get_option('tests'))
vulkan_loader = dependency('vulkan', required: get_option('tests'))
if not glslc.found() or not vulkan_loader.found() or glsl_modules.length() == 0
  subdir_done()
endif

shader_reference = executable(
  'reference',
  'reference.c',
  dependencies: vulkan_loader,
  override_options: ['b_sanitize=none'],
)
shader_environment = {
  'KVM': kvm_program.full_path(),
  'KASM': kasm_program.full_path(),
  'GLSLC': glslc.full_path(),
  'GLSL_MODULE': glsl_modules[0].full_path(),
  'REFERENCE': shader_reference.full_path(),
  'VK_ICD_FILENAMES': '/usr/share/vulkan/icd.d/lvp_icd.@0@.json'.format(host_machine.cpu()),
  'XDG_CACHE_HOME': meson.current_build_dir() / 'cache',
  'PYTHONPATH': meson.project_source_root() / 'tests/cli',
}

# name: [script, its arguments, more environment, suite]
shader_runs = {
  'shader commands': ['test_commands.py', [], {}, 'shaders'],
  'shader blocks': ['test_blocks.py', [], {}, 'shaders'],
  'shaders on cpu': ['test_cases.py', ['cpu', 'plain', 'optimised'], {}, 'shaders'],
  'shaders as listings': ['test_cases.py', ['cpu', 'listing'], {'CASES': '[cw]*'}, 'shaders'],
  'shader barriers on cpu': ['test_barriers.py', ['cpu'], {}, 'shaders'],
  'shader barriers on cuda': ['test_barriers.py', ['cuda'], cuda_standin_environment, 'thorough'],
  'shader barriers on vulkan': ['test_barriers.py', ['vulkan'], {'LSAN_OPTIONS': 'detect_leaks=0'}, 'thorough'],
  'shader resources on cpu': ['test_resources.py', ['cpu'], {}, 'shaders'],
  'shader resources on cuda': ['test_resources.py', ['cuda'], cuda_standin_environment, 'thorough'],
  'shader resources on vulkan': ['test_resources.py', ['vulkan'], {'LSAN_OPTIONS': 'detect_leaks=0'}, 'thorough'],
  'shaders on cuda': ['test_cases.py', ['cuda', 'plain'], cuda_standin_environment, 'thorough'],
  'shaders on vulkan': ['test_cases.py', ['vulkan', 'optimised'], {'LSAN_OPTIONS': 'detect_leaks=0'}, 'thorough'],
}
foreach name, run : shader_runs
  test(
    name,
    python,
    args: ['-B', files(run[0]), run[1]],
    env: shader_environment + run[2],
    depends: [kvm_program, kasm_program, glsl_modules, shader_reference, cuda_standin],
    suite: run[3],
    timeout: 900,
  )
endforeach
