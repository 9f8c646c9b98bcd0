gradient_sources = files(
  'activity.c', 'arrays.c', 'bounds.c', 'build.c', 'collectives.c', 'forward.c', 'gather.c', 'gradient.c', 'host.c',
  'indices.c', 'log.c', 'loops.c', 'memory.c', 'nodes.c', 'operations.c', 'promote.c', 'repeated_values.c', 'reverse.c',
  'rules.c', 'schedule.c', 'slices.c', 'snapshots.c', 'speculate.c', 'stage.c', 'totals.c',
)
