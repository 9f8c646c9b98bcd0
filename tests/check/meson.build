if not is_variable('kvm_program')
  subdir_done()
endif

conformance_arguments = ['-B', '-m', 'conformance', '--kvm', kvm_program.full_path(), '--require-device']
every_case = ['-B', '-m', 'check.checked_cases', '--kvm', kvm_program.full_path(), all_cases]
model_arguments = ['-B', '-m', 'check', '--kvm', kvm_program.full_path()]

# name: [suite, Python's arguments]
check_runs = {
  'findings': ['check', [conformance_arguments, meson.current_source_dir() / 'cases']],
  'some checked cases': ['check', [every_case, '--part', '1/8']],
  'the checker and its model': ['check', [model_arguments, '--race-free', '20', '--broken', '20', '--scripts', '300']],
  'all checked cases': ['thorough', every_case],
  'the checker and its model, for longer': [
    'thorough', [model_arguments, '--seed', '2', '--race-free', '100', '--broken', '100', '--scripts', '500'],
  ],
}
if glsl_modules.length() > 0
  check_runs += {'findings in shaders': ['check', [conformance_arguments, meson.current_source_dir() / 'shader_cases']]}
endif
foreach name, run : check_runs
  test(
    name,
    python,
    args: run[1],
    depends: [written_cases, kvm_program, glsl_modules],
    workdir: tests_folder,
    suite: run[0],
    timeout: 600,
  )
endforeach
