gradient_sources = files(
  'activity.c', 'arrays.c', 'bases.c', 'bounds.c', 'build.c', 'clearing.c', 'collectives.c', 'cones.c', 'extremes.c',
  'forward.c', 'gather.c', 'gradient.c', 'host.c', 'indices.c', 'log.c', 'loops.c', 'memory.c', 'nodes.c',
  'operations.c', 'promote.c', 'reverse.c', 'rules.c', 'schedule.c', 'slices.c', 'snapshots.c', 'spectra.c',
  'speculate.c', 'stage.c', 'totals.c', 'turns.c',
)
