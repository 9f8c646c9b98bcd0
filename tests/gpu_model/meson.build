model_machine = static_library('model_machine', 'machine.c', 'rules.c', dependencies: bytecode, kwargs: part_options)
gpu_model = shared_module(
  'model',
  'executor.c',
  name_prefix: '',
  link_with: model_machine,
  dependencies: [bytecode, gpu_runtime],
  gnu_symbol_visibility: 'hidden',
)

test(
  'gpu passes',
  executable('test_gpu', 'test_gpu.c', link_with: model_machine, dependencies: [check, bytecode, assembler]),
  suite: 'unit',
  env: unit_environment,
  timeout: 300,
)

test(
  'gpu pacing',
  executable('test_pacing', 'test_pacing.c', dependencies: [check, gpu_runtime, assembler]),
  suite: 'unit',
  env: unit_environment,
)

test(
  'reshaping for GPUs',
  executable('test_reshaping', 'test_reshaping.c', link_with: model_machine, dependencies: [check, bytecode, assembler]),
  suite: 'unit',
  env: unit_environment,
  timeout: 300,
)

if not is_variable('kvm_program')
  subdir_done()
endif

model_environment = {'KVM_EXECUTOR_PATH': meson.current_build_dir()}
conformance_folder = tests_folder / 'conformance'
team_cases = [meson.current_source_dir() / 'cases']
foreach folder : ['blocks', 'flow', 'traps', 'warps']
  team_cases += conformance_folder / folder
endforeach

# device: its cases beside those above. docs/gpu-lowering.md shows how to run all cases on any device.
model_runs = {
  'full': [conformance_folder / 'sums/through_funcs.kasm', conformance_folder / 'sums/most_parameters.kasm'],
  'bare': [conformance_folder / 'arithmetic', conformance_folder / 'memory', conformance_folder / 'printing'],
  'subgroups': [conformance_folder / 'atomics'],
  'full-pausing': [conformance_folder / 'long'],
  'bare-pausing': [conformance_folder / 'long'],
  'subgroups-pausing': [conformance_folder / 'sums/f64.kasm', conformance_folder / 'sums/specials.kasm'],
}
foreach device, cases : model_runs
  test(
    'model ' + device,
    python,
    args: [
      '-B', '-m', 'conformance', team_cases, cases, '--kvm', kvm_program.full_path(),
      '--device', 'model:' + device, '--require-device', '--heavy', 'never',
    ],
    env: model_environment,
    depends: [gpu_model, kvm_program],
    workdir: tests_folder,
    suite: 'conformance',
    timeout: 600,
  )
endforeach

test(
  'random kernels on the model',
  python,
  args: [
    '-B', '-m', 'generator', '--kvm', kvm_program.full_path(), '--require-device', '--seed', '2', '--count', '40',
    '--device', 'model:full', '--device', 'model:bare-pausing', '--device', 'model:subgroups-pausing',
    '--output', meson.current_build_dir() / 'shrunk',
  ],
  env: model_environment,
  depends: [gpu_model, kvm_program],
  workdir: tests_folder,
  suite: 'generator',
  timeout: 600,
)
