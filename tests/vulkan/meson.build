# Everything here runs on lavapipe under the validation layer, which checks each module as spirv-val does. It
# reports on standard output, so any word from it fails a test. So does a missing driver or layer.
if not has_vulkan
  subdir_done()
endif

vulkan_environment = {
  'VK_ICD_FILENAMES': '/usr/share/vulkan/icd.d/lvp_icd.@0@.json'.format(host_machine.cpu()),
  'VK_INSTANCE_LAYERS': 'VK_LAYER_KHRONOS_validation',
  'VK_LAYER_ENABLES': 'VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT',
  'XDG_CACHE_HOME': meson.current_build_dir() / 'cache',
  'CK_DEFAULT_TIMEOUT': '0',
  # Meson would have malloc fill all of the driver's device memory. The runs on the stand-in keep that check.
  'MALLOC_PERTURB_': '0',
  # The driver leaks as it is unloaded. The layer finds our leaked objects, and test_device.c our leaked memory.
  'LSAN_OPTIONS': 'detect_leaks=0',
}

parts = executable('test_parts', 'test_parts.c', dependencies: [check, exec_vulkan, assembler])
test('spans and profiles', parts, suite: 'vulkan', env: {'CK_DEFAULT_TIMEOUT': '0'})

on_device = executable('test_device', 'test_device.c', link_with: api_fixture, kwargs: api_options)
without_validation_errors = ['-c', 'said=$("$0") && [ "${said#*Validation}" = "$said" ] || { echo "$said"; exit 1; }']
test(
  'transfers and traps',
  find_program('sh'),
  args: [without_validation_errors, on_device],
  env: vulkan_environment,
  suite: 'vulkan',
  timeout: 300,
)

meddler = shared_module('libvulkan', 'meddler.c', name_prefix: '', name_suffix: 'so.1', dependencies: dl)
real_loader = run_command(cc.cmd_array(), '-print-file-name=libvulkan.so.1', check: true).stdout().strip()
test(
  'a lost device',
  find_program('sh'),
  args: [without_validation_errors, executable('test_loss', 'test_loss.c', link_with: api_fixture, kwargs: api_options)],
  env: vulkan_environment + {'LD_LIBRARY_PATH': meson.current_build_dir(), 'MEDDLER_LOADER': real_loader},
  depends: meddler,
  suite: 'vulkan',
  timeout: 300,
)
test(
  'executor',
  python,
  args: ['-B', files('test_executor.py')],
  env: vulkan_environment + {
    'KVM': kvm_program.full_path(),
    'KASM': kasm_program.full_path(),
    'MEDDLER_FOLDER': meson.current_build_dir(),
    'MEDDLER_LOADER': real_loader,
    'PYTHONPATH': tests_folder / 'cli',
  },
  depends: [kvm_program, meddler],
  suite: 'vulkan',
  timeout: 600,
)

test(
  'SPIR-V code',
  python,
  args: ['-B', files('test_code.py')],
  env: {'KVM': kvm_program.full_path(), 'KASM': kasm_program.full_path(), 'PYTHONPATH': tests_folder / 'cli'},
  depends: kvm_program,
  suite: 'vulkan',
)

test(
  'vulkan cache and compare',
  python,
  args: ['-B', '-m', 'unittest', 'test_cache.OnEachDevice', 'test_compare.OnEachDevice.test_it_agrees_with_the_cpu_on_results_and_traps'],
  env: vulkan_environment + {'KVM': kvm_program.full_path(), 'KASM': kasm_program.full_path(), 'KVM_TEST_DEVICE': 'vulkan'},
  depends: kvm_program,
  workdir: tests_folder / 'cli',
  suite: 'vulkan',
  timeout: 600,
)

# Lavapipe takes about half a second to compile a kernel, so each run takes a different part of the cases.
fallback_cases = []
foreach name : [
  'blocks/barrier_in_branch', 'blocks/shared_vec3', 'flow/flow', 'flow/return_from_nested_loops',
  'memory/fresh_locals', 'memory/narrow_neighbours', 'memory/small_int_store', 'printing/order',
]
  fallback_cases += tests_folder / 'conformance' / name + '.kasm'
endforeach
# Past the processor's own width, lavapipe's `trunc` and `round` are wrong.
rounding_cases = [tests_folder / 'conformance/drivers/fast_rounding.kasm']
foreach name : ['ceil_f32', 'floor_f64', 'round_f32', 'round_f64', 'trunc_f64']
  rounding_cases += written_cases.full_path() / 'operations' / name + '.kasm'
endforeach
fallbacks = {'KVM_VULKAN_WITHOUT': 'narrow,float-atomics,fma', 'KVM_FUEL': '1', 'LP_NATIVE_VECTOR_WIDTH': '128'}
# name: [suite, environment, the runner's arguments]
vulkan_runs = {
  'subgroups of 4': ['vulkan', {'LP_NATIVE_VECTOR_WIDTH': '128'}, [all_cases, '--part', '1/64']],
  'subgroups of 8': ['vulkan', {'LP_NATIVE_VECTOR_WIDTH': '256'}, [all_cases, '--part', '2/64']],
  'subgroups of 16': ['vulkan', {'LP_NATIVE_VECTOR_WIDTH': '512'}, [all_cases, '--part', '3/64']],
  'rounding in wide vectors': ['vulkan', {'LP_NATIVE_VECTOR_WIDTH': '512'}, rounding_cases],
  'a partly empty vector': ['vulkan', {}, [tests_folder / 'conformance/blocks/odd_block_pauses.kasm']],
  'the loop limit': ['vulkan', {}, [tests_folder / 'conformance/flow/loop_trips.kasm']],
  'few features and no fuel': ['thorough', fallbacks, fallback_cases],
  'blocks with no fuel': ['thorough', {'KVM_FUEL': '1', 'GALLIVM_PERF': 'nopt'}, [tests_folder / 'conformance/blocks']],
  'atomics': ['thorough', {}, [tests_folder / 'conformance/atomics', written_cases.full_path() / 'atomics']],
  'sums': ['thorough', {}, [tests_folder / 'conformance/sums', '--heavy', 'too']],
  'heavy': ['thorough', {}, [tests_folder / 'conformance/long', '--heavy', 'only']],
}
foreach name, run : vulkan_runs
  test(
    'vulkan ' + name,
    python,
    args: [
      '-B', '-m', 'conformance', '--kvm', kvm_program.full_path(), '--device', 'vulkan', '--require-device',
      '--timeout', '600', '--heavy', 'never', run[2],
    ],
    env: vulkan_environment + run[1],
    depends: [written_cases, kvm_program],
    workdir: tests_folder,
    suite: run[0],
    timeout: 1200,
  )
endforeach

# Lavapipe 26, which `./dev test --suite newer` installs. It flushes subnormals, so the cases that hold one skip.
newer_lavapipe = {
  'VK_ICD_FILENAMES': meson.project_build_root() / '../lavapipe/share/vulkan/icd.d/lvp_icd.@0@.json'.format(host_machine.cpu()),
}
# Without LLVM's optimiser it passes the probe of literals, as Mesa's GPU drivers do, and so is shown them.
unhidden = newer_lavapipe + {'GALLIVM_PERF': 'nopt', 'KVM_CACHE_DIR': meson.current_build_dir() / 'cache/unhidden'}
on_vulkan = ['--kvm', guarded_kvm.full_path(), '--device', 'vulkan', '--require-device']
shrunk = ['--output', meson.current_build_dir() / 'shrunk']
short_kernels = ['generator', on_vulkan, '--only-devices', '--size', '10', shrunk]
# name: [suite, environment, a Python module and its arguments]
guarded_runs = {
  'random kernels': ['vulkan', {}, [short_kernels, '--seed', '1', '--count', '40']],
  'more random kernels': ['thorough', {}, [short_kernels, '--seed', '6', '--count', '200']],
  'newer, random kernels': ['newer', newer_lavapipe, [short_kernels, '--seed', '9', '--count', '80']],
  'newer, random kernels with literals': ['newer', unhidden, [short_kernels, '--seed', '10', '--count', '100']],
  'newer, known faults': ['newer', unhidden, ['conformance', on_vulkan, tests_folder / 'conformance/drivers']],
  'newer, expressions': ['newer', unhidden, ['expressions', on_vulkan, '--seed', '3', '--count', '1400', shrunk]],
  'newer, conformance': ['newer', newer_lavapipe, ['conformance', on_vulkan, all_cases, '--heavy', 'never', '--part', '4/24']],
}
foreach name, run : guarded_runs
  test(
    'vulkan ' + name,
    python,
    args: ['-B', '-m', run[2]],
    env: vulkan_environment + run[1],
    depends: [written_cases, guarded_kvm],
    workdir: tests_folder,
    suite: run[0],
    timeout: 1200,
  )
endforeach
