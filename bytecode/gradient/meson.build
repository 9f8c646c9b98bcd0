gradient_sources = files(
  'activity.c', 'arrays.c', 'build.c', 'collectives.c', 'forward.c', 'gather.c', 'gradient.c', 'indices.c', 'loops.c',
  'memory.c', 'nodes.c', 'reverse.c', 'rules.c', 'schedule.c', 'slices.c', 'stage.c',
)
