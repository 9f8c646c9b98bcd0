# The programs are plain clients of the public header. They link the static library, so that they start
# quickly and work from any prefix.
program_folder = is_wheel ? package_folder : get_option('bindir')

tool_options = {
  'include_directories': include_directories('..'),
  'implicit_include_directories': false,
}

tool_common = static_library(
  'tool_common',
  'common/choices.c',
  'common/files.c',
  'common/messages.c',
  'common/options.c',
  'common/process.c',
  'common/program.c',
  'common/progress.c',
  dependencies: kvmrt_static.partial_dependency(includes: true),
  kwargs: tool_options,
)

array_formats = static_library(
  'array_formats',
  block_array_sources,
  block_sources,
  'arrays/content.c',
  'arrays/image.c',
  'arrays/npy.c',
  dependencies: [kvmrt_static.partial_dependency(includes: true), libpng, libm],
  kwargs: tool_options,
)

kasm_program = executable(
  'kasm',
  'kasm/depfile.c',
  'kasm/main.c',
  link_with: tool_common,
  dependencies: kvmrt_static,
  link_depends: glsl_modules,
  install: true,
  install_dir: program_folder,
  kwargs: tool_options,
)

selftest_cases = custom_target(
  'selftest_cases',
  output: 'selftest_cases.c',
  depfile: 'selftest_cases.d',
  command: [find_program('python3'), '-B', '-m', 'conformance.embed', '@OUTPUT@', '@DEPFILE@'],
  env: {'PYTHONPATH': meson.project_source_root() / 'tests'},
)

kvm_program = executable(
  'kvm',
  'kvm/arguments.c',
  'kvm/array_path.c',
  'kvm/block_argument.c',
  'kvm/cache.c',
  'kvm/compare.c',
  'kvm/devices.c',
  'kvm/emit.c',
  'kvm/entry.c',
  'kvm/gradient.c',
  'kvm/info.c',
  'kvm/main.c',
  'kvm/results.c',
  'kvm/run.c',
  'kvm/selftest.c',
  'kvm/show.c',
  'kvm/show_block.c',
  'kvm/texels.c',
  'kvm/totals.c',
  'kvm/trace.c',
  'kvm/transcript.c',
  'kvm/trial.c',
  'kvm/watch.c',
  selftest_cases,
  link_with: [tool_common, array_formats],
  dependencies: [kvmrt_static, libpng, libm, threads],
  link_depends: glsl_modules + native_programs,
  install: true,
  install_dir: program_folder,
  kwargs: tool_options,
)

if is_wheel
  subdir_done()
endif

foreach name : ['kvm', 'kasm']
  install_data('completion/kvm.bash', rename: name, install_dir: get_option('datadir') / 'bash-completion/completions')
endforeach

subdir('cmake')
