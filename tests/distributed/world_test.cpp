#include "endprompt/distributed/world.h"

#include <cstdlib>
#include <map>

#include "support/refusal.h"

namespace endprompt::distributed {
namespace {

std::optional<World> world_of(const std::map<std::string, std::string>& variables) {
  ::clearenv();
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  return world_from_environment();
}

TEST(World, ABatchScriptIsNotARank) {
  EXPECT_FALSE(world_of({{"SLURM_NTASKS", "16"}, {"SLURM_PROCID", "0"}}));
}

TEST(World, SrunAcrossNodes) {
  const World world = world_of({{"SLURM_STEP_NUM_TASKS", "16"},
                                {"SLURM_STEP_NUM_NODES", "2"},
                                {"SLURM_PROCID", "11"},
                                {"SLURM_LOCALID", "3"},
                                {"SLURM_JOB_ID", "1234567"},
                                {"SLURM_STEP_NODELIST", "gpu[07-08]"}})
                          .value_or(World{});
  EXPECT_EQ(std::tuple(world.rank, world.size, world.local_rank, world.one_node),
            std::tuple(11, 16, 3, false));
  EXPECT_EQ(world.host, "gpu07");
  EXPECT_EQ(world.port, 24567);
}

TEST(World, SlurmHostLists) {
  EXPECT_EQ(first_slurm_host("a1,b[2-3]"), "a1");
  EXPECT_EQ(first_slurm_host("rack[1,3]-n[08,10-12],x"), "rack1-n08");
}

TEST(World, AnIncompleteEnvironmentIsRefused) {
  EXPECT_THAT([] { world_of({{"RANK", "0"}, {"WORLD_SIZE", "2"}}); }, test::Refuses("MASTER_ADDR"));
  EXPECT_THAT([] { world_of({{"RANK", "2"}, {"WORLD_SIZE", "2"}}); },
              test::Refuses("RANK", "0 to 1"));
}

}  // namespace
}  // namespace endprompt::distributed
