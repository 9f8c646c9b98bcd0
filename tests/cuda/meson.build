if not has_cuda
  subdir_done()
endif

test(
  'cuda api',
  executable('test_cuda', 'test_api.c', link_with: api_fixture, kwargs: api_options),
  env: cuda_standin_environment + {'CK_DEFAULT_TIMEOUT': '120'},
  depends: cuda_standin,
  suite: ['cuda', 'threads'],
  timeout: 600,
)

# It plays another library, and so calls the driver itself.
test(
  'cuda sharing',
  executable('test_sharing', 'test_sharing.c', link_with: api_fixture, kwargs: api_options),
  env: cuda_standin_environment + {'CK_DEFAULT_TIMEOUT': '120', 'CUDA_STANDIN_DEVICES': '90,90'},
  depends: cuda_standin,
  suite: ['cuda', 'threads'],
  timeout: 600,
)

kvm_path = kvm_program.full_path()
own_cases = tests_folder / 'conformance'
on_cuda = ['--kvm', kvm_path, '--device', 'cuda', '--require-device']
light = ['conformance', on_cuda, '--heavy', 'never']
heavy = ['conformance', on_cuda, '--heavy', 'only', '--timeout', '900']
generator = ['generator', on_cuda, '--output', meson.current_build_dir() / 'shrunk']
assemble = ['cuda.assemble', '--kvm', kvm_path]
benchmark = meson.project_source_root() / 'tools/bench/kvmrt'

# The stand-in's time limit counts instructions. The first is scaled down, and the fuel with it.
tight_limit = {'CUDA_STANDIN_TIME_LIMIT': '1000000', 'KVM_FUEL': '1000'}
time_limit = {'CUDA_STANDIN_TIME_LIMIT': '1000000000', 'CUDA_STANDIN_DEVICES': '75'}

# name: [suite, a Python module and its arguments, environment]
cuda_tests = {
  'declarations': ['cuda', ['cuda.declarations'], {}],
  'emit': ['cuda', ['unittest', 'cuda.test_emit'], {}],
  'driver': ['cuda', ['unittest', 'cuda.test_driver'], {}],
  'cache, selftest and compare': [
    'cuda',
    ['unittest', 'test_cache.OnEachDevice', 'test_compare.OnEachDevice'],
    {'KVM_TEST_DEVICE': 'cuda', 'PYTHONPATH': tests_folder / 'cli'},
  ],
  'conformance': ['cuda', [light, all_cases], {}],
  'conformance on Pascal, pausing': ['cuda', [light, own_cases], {'CUDA_STANDIN_DEVICES': '60', 'KVM_FUEL': '99'}],
  'a million trips under a time limit': ['cuda', [heavy, own_cases / 'long/million_trips.kasm'], tight_limit],
  'random kernels': ['cuda', [generator, '--seed', '2', '--count', '40'], {}],
  'ptxas': ['cuda', [assemble, '--targets', 'one', own_cases], {}],
  'the benchmark spills nothing': ['cuda', [assemble, '--no-spills', benchmark], {}],
  'many lines': ['thorough', ['unittest', 'cuda.test_print'], {}],
  'conformance under a time limit': ['thorough', [light, all_cases], time_limit],
  'conformance, specialised': ['thorough', [light, own_cases], {'KVM_SPECIALISE_AFTER': '1'}],
  'random kernels, pausing': [
    'thorough', [generator, '--seed', '3', '--count', '100'], {'CUDA_STANDIN_DEVICES': '60', 'KVM_FUEL': '1'},
  ],
}
foreach name, run : cuda_tests
  test(
    'cuda ' + name,
    python,
    args: ['-B', '-m', run[1]],
    env: cuda_standin_environment + {'KVM': kvm_path, 'KASM': kasm_program.full_path()} + run[2],
    depends: [cuda_standin, written_cases, kvm_program],
    workdir: tests_folder,
    suite: run[0],
    timeout: 1200,
  )
endforeach
