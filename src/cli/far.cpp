#include "cli/commands.h"
#include "engine/far_job.h"
#include "far/far_side.h"

namespace mlbuild::cli {

int run_far_side(const Strings& words) {
  if (words.size() == 4 && words[0] == "run") {
    Spawner spawner;
    run_far_job(prepare_far_folder(words[1]), words[2], words[3], spawner);
  } else if ((words.size() == 2 || words.size() == 3) && words[0] == "serve") {
    FarSide(words[1], words.size() == 3 ? words[2] : "").serve();
  } else {
    throw usage_error("`mlbuild far` is what an executor runs on its machines, and is not for use by hand");
  }
  return 0;
}

}  // namespace mlbuild::cli
