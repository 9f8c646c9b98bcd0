"""The MPI example gives NumPy's answer on any number of ranks, all on this machine."""

import os
import re
import unittest

import models
from programs import EXAMPLES, FULL_SIZE, ProgramCase

# Open MPI's settings for ranks that talk through shared memory alone, more of them than cores, under any user.
ON_THIS_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_osc": "sm",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    # Open MPI leaks.
    "LSAN_OPTIONS": "detect_leaks=0",
}


class Mpi(ProgramCase):
    def mpirun(self, ranks, *words, program=EXAMPLES / "particles.kasm", status=0):
        self.environment.update(ON_THIS_MACHINE, TMPDIR=os.getcwd())
        command = os.environ["MPIRUN"], "-n", str(ranks), os.environ["MPI_PARTICLES"], program, *map(str, words)
        result = self.call(*command, status=status, says="")
        result.devices = [device for _, device in sorted(re.findall(r"rank (\d) runs on (\S+)", result.err))]
        return result

    def test_the_result_is_the_same_on_1_2_and_4_ranks(self):
        settings = 1_000_000 if FULL_SIZE else 20000, 10000, 2
        expected = models.particles_line(*models.particles_after(*settings)) + "\n"
        for ranks in 1, 2, 4:
            result = self.mpirun(ranks, *settings)
            self.assertEqual((result.out, result.devices), (expected, ["cpu:interp"] * ranks))

    def test_ranks_that_split_a_layer_of_cells_or_hold_nothing(self):
        self.assertEqual(self.mpirun(3, 200, 1, 5).out, models.particles_line(*models.particles_after(200, 1, 5)) + "\n")

    def test_a_rank_has_a_thread_for_each_core_that_it_may_use(self):
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        for count in {1, min(2, len(cores))}:
            os.sched_setaffinity(0, sorted(cores)[:count])
            self.assertIn(f"(CPU threads: {count})", self.mpirun(1, 10, 0, 0).err)

    @unittest.skipUnless("CUDA_STANDIN" in os.environ, "this build has no CUDA executor")
    def test_ranks_take_the_gpus_in_turn(self):
        del self.environment["KVM_DEVICE"]
        self.environment.update(LD_LIBRARY_PATH=os.environ["CUDA_STANDIN"], CUDA_STANDIN_DEVICES="90,80")
        source = (EXAMPLES / "particles.kasm").read_text().replace("const SIDE = 64", "const SIDE = 8")
        result = self.mpirun(3, 300, 20, 2, program=self.write("small.kasm", source))
        self.assertEqual(result.devices, ["cuda:0", "cuda:1", "cuda:0"])
        self.assertEqual(result.out, models.particles_line(*models.particles_after(300, 20, 2, side=8)) + "\n")


if __name__ == "__main__":
    unittest.main()
