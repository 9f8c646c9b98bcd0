# With -Dfuzzers=true these are libFuzzer's. Otherwise each only replays files, and a test gives it its seeds and
# all that it has ever found.
uses_libfuzzer = get_option('fuzzers')
fuzz_sources = {'loader': ['program.c'], 'assembler': ['program.c'], 'spirv': ['program.c'], 'arrays': []}
fuzz_programs = []
foreach name, sources : fuzz_sources
  fuzz_programs += executable(
    'fuzz_' + name,
    [name + '.c', 'support.c'] + sources + (uses_libfuzzer ? [] : ['replay.c']),
    include_directories: private_includes,
    link_with: [array_formats, kvmrt_parts],
    link_args: uses_libfuzzer ? ['-fsanitize=fuzzer'] : [],
    dependencies: [vm_dependencies, libpng],
  )
endforeach
alias_target('fuzzers', fuzz_programs)

test(
  'seeds and findings',
  python,
  args: ['-B', '-m', 'fuzz', '--programs', meson.current_build_dir(), '--kasm', kasm_program.full_path()],
  depends: [fuzz_programs, kasm_program],
  workdir: meson.project_source_root() / 'tests',
  suite: 'fuzz',
  timeout: 300,
)
