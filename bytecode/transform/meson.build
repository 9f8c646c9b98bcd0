transform_sources = [
  files('accumulate_sums.c', 'plain_updates.c', 'schedule_sums.c', 'transform.c'),
  custom_target(
    'accumulator_text',
    input: ['embed_text.py', 'accumulator.kasm'],
    output: 'accumulator_text.c',
    command: [find_program('python3'), '-B', '@INPUT0@', '@INPUT1@', '@OUTPUT@', 'bc_accumulator_text'],
  ),
]
