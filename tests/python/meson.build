if not has_python
  subdir_done()
endif

# name: [script, its arguments, more environment]
python_runs = {
  'arrays': ['test_arrays.py', [], {}],
  'host arrays': ['test_host_arrays.py', [], {}],
  'calls': ['test_calls.py', [], {}],
  'checking': ['test_checking.py', [], has_cuda ? cuda_standin_environment + {'KVM_HAS_CUDA': '1'} : {}],
  'modules': [
    'test_modules.py', [], {'KVM_HAS_GLSL': glsl_modules.length().to_string()} + (has_cuda ? cuda_standin_environment : {}),
  ],
  'kernels': ['test_kernels.py', [], {}],
  'as python': ['test_as_python.py', [], {}],
  'sequences': ['test_sequences.py', [], {}],
  'mistakes': ['test_mistakes.py', [], {}],
  'random functions': ['random_functions.py', ['--count', '100'], {}],
  'timeline': ['test_timeline.py', [], {}],
  'queue model': ['test_queue_model.py', ['cpu'], {}],
  'tape': ['test_tape.py', [], {}],
  'floats on a tape': ['test_tape_floats.py', [], {}],
  'process': ['test_process.py', [], {}],
}
if glsl_modules.length() > 0
  python_runs += {'blocks': ['test_blocks.py', [], {}]}
endif
if has_cuda
  python_runs += {'arrays on cuda': ['test_arrays.py', [], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
  python_runs += {'gpu arrays': ['test_gpu_arrays.py', [], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
  python_runs += {'timeline on cuda': ['test_timeline.py', ['Spans'], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
  python_runs += {'queue model on cuda': ['test_queue_model.py', ['cpu', 'cuda'], cuda_standin_environment]}
  python_runs += {'tape on cuda': ['test_tape.py', ['Work', 'RandomWork'], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
  python_runs += {'calls on cuda': ['test_calls.py', ['Running'], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
  python_runs += {'kernels on cuda': ['test_kernels.py', ['Meaning'], cuda_standin_environment + {'KVM_DEVICE': 'cuda'}]}
endif
thorough_runs = {
  'notebook': ['test_notebook.py', [], {}],
  'pictures': ['test_pictures.py', [], {}],
  'more random functions': ['random_functions.py', ['--seed', '100', '--count', '600'], {}],
}
foreach name, run : python_runs + thorough_runs
  test(
    'python ' + name,
    find_program(python_launcher),
    args: ['-B', files(run[0]), run[1]],
    env: {'KVM_DEVICE': 'cpu', 'KVM_VERSION': meson.project_version()} + run[2],
    depends: [python_package, cuda_standin],
    suite: name in thorough_runs ? 'thorough' : 'python',
    timeout: 300,
  )
endforeach

# These run in the Python with PyTorch and JAX that `./dev test --suite thorough` installs.
framework_runs = {
  'autograd': ['test_autograd.py', [], {}],
  'frameworks': ['test_frameworks.py', [], {}],
}
foreach name, run : framework_runs
  test(
    'python ' + name,
    find_program('env'),
    args: [meson.project_source_root() / 'build/frameworks/bin/python', files(run[0]), run[1]],
    env: {'KVM_DEVICE': 'cpu', 'PYTHONPATH': meson.project_build_root() / 'tools/python'} + run[2],
    depends: [python_package, cuda_standin],
    suite: 'thorough',
    timeout: 300,
  )
endforeach
