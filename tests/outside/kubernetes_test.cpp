#include <fmt/format.h>

#include "outside/executing.h"

namespace mlbuild::test {
namespace {

class OnKubernetes : public Executing {
 public:
  OnKubernetes() : Executing("kubernetes") {}

  std::string pinned_image() const { return "localhost/tiny@" + read("../kubernetes/digest"); }

  void move_tag_to(const std::string& image) const {
    shell("ctr -a $PWD/../kubernetes/socket -n k8s.io images tag --force " + image + " localhost/moving:1");
  }
  void run_unwatched_under_a_tag() const {
    move_tag_to("localhost/tiny:1");
    write("workspace.toml",
          "[executors.remote]\nkind = 'kubernetes'\nimage = 'localhost/moving:1'\n"
          "pod.securityContext.seccompProfile.type = 'RuntimeDefault'\n");
  }

  /// The cluster gets room for two pods. Gives the launch for a second checkout.
  Launch share_two_seats(const std::string& steps, const std::string& more = "") const {
    shell(R"(kubectl patch $(kubectl get nodes -o name) --subresource=status \
      -p '{"status": {"capacity": {"example.com/seat": "2"}, "allocatable": {"example.com/seat": "2"}}}')");
    write("workspace.toml", "[executors.remote]\nkind = 'kubernetes'\nimage = '" + pinned_image() + R"('
      pod.containers = [{ resources = { requests.cpu = '10m', limits.'example.com/seat' = '1' } }]
      )" + more);
    write("BUILD.toml", steps);
    shell("mkdir ../other; cp *.toml ../other");
    Launch elsewhere = launch;
    elsewhere.folder = path("../other");
    return elsewhere;
  }
  void wait_for_pods(const std::string& field, size_t count) const {
    wait_until("there are such pods", [&] {
      return occurrences(shell("kubectl get pods -o name --field-selector=" + field), "\n") == count;
    });
  }

  std::string objects() const { return shell("kubectl get jobs,pods,secrets -o name"); }
  void wait_until_clean() const {
    wait_until("nothing is left in the cluster", [&] { return objects().empty(); });
  }

  /// Stops the processes of a pod, as if its machine had lost power, and gives their ids.
  std::string freeze(const std::string& selector) const {
    std::string processes = shell("pod=$(kubectl get pods -o name -l " + selector + R"()
      echo $(grep -lszx "MLBUILD_POD=${pod#pod/}" /proc/[0-9]*/environ | cut -d/ -f3))");
    shell("kill -STOP " + processes);
    return processes;
  }

  /// The API learns only after a while that a pod runs, or has ended.
  void evict(const std::string& selector) const {
    std::string pods;
    wait_until("one such pod runs", [&] {
      pods = shell("kubectl get pods --field-selector status.phase=Running -o name -l " + selector);
      return occurrences(pods, "\n") == 1;
    });
    shell(fmt::format(
        R"(echo '{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{0}"}}}}' |
        kubectl create --raw /api/v1/namespaces/default/pods/{0}/eviction -f -)",
        trim(std::string_view(pods).substr(pods.find('/') + 1))));
  }
};

TEST_CASE("Kubernetes gets the step's request but not its secrets, and a pending pod shows why") {
  OnKubernetes ws;
  ws.launch.env["HIDDEN"] = "hunter2";
  ws.launch.env["PASSED"] = "hunter2 too";
  ws.write(
      "BUILD.toml",
      step("a", "echo ${#HIDDEN} ${#PASSED} '$(HOME) $$' > $OUT",
           "secrets = ['HIDDEN']\npass_env = ['PASSED']\nresources = { cpus = 2, gpus = 1, memory = '1G' }"));
  Process build = ws.start_there();
  build.wait_for("Insufficient nvidia.com/gpu");
  const std::string job = ws.shell("kubectl get jobs -o json");
  const std::string requests = "/items/0/spec/template/spec/containers/0/resources/requests/";
  CHECK(json_at(job, requests + "cpu") == "2");
  CHECK(json_at(job, requests + "memory") == "1073741824");
  CHECK(json_at(job, requests + "nvidia.com~1gpu") == "1");
  CHECK_OMITS(job, "hunter2");
  CHECK_MENTIONS(ws.objects(), "secret/");
  build.signal(SIGINT);
  CHECK(build.wait().status == 130);
  CHECK(ws.objects() == "");

  // A pod that no node has taken keeps the status that a kubelet would give it.
  Process evicted = ws.start_there();
  for (int times = 0; times < 2; ++times) {
    ws.wait_for_pods("status.phase=Pending", 1);
    ws.shell(
        R"(kubectl patch $(kubectl get pods -o name --field-selector=status.phase=Pending) --subresource=status -p '{"status":
        {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory.", "conditions":
        [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}]}}')");
  }
  CHECK_MENTIONS(evicted.wait().err, "evicted twice: The node was low on resource: memory.");

  const Report ran = ws.build_there({"--set", ":a.resources.gpus=auto", "--set", ":a.resources.cpus=all"});
  CHECK_OMITS(ran.err, "sending mlbuild");
  CHECK(ws.output("a/out") == "7 11 $(HOME) $$\n");
  ws.wait_until_clean();
  CHECK(ws.shell("grep -rl hunter2 .mlbuild ../kubernetes/cache/files || true") == "");
}

TEST_CASE("a pod gets private files and credentials without leaving them in the shared cache") {
  OnKubernetes ws;
  ws.launch.env["HIDDEN"] = "made-up-secret";
  ws.write(".env", "made-up-file\n", 0600);
  ws.write("BUILD.toml",
           step("a",
                "echo $HIDDEN > $MLBUILD_CHECKPOINT/c; cat .env > left; echo $HIDDEN ${{params.password}} | "
                "cat - .env > $OUT",
                "secrets = ['HIDDEN']\nmay_read = ['.', '!BUILD.toml']\ncheckpoint.grows = 'n'\n"
                "params = { n = 1, password = 'made-up-password' }") +
               step("b", "cat ${{inputs.a}} | wc -l > $OUT", "inputs.a = ':a'"));
  CHECK_MENTIONS(ws.build_there()["//:a"].warnings, "out holds the value of");
  CHECK(ws.output("a/out") + ws.output("b/out") == "made-up-secret made-up-password\nmade-up-file\n2\n");
  ws.run({"get", "//:a", "--to", "got"});
  CHECK(ws.read("got/left") == "made-up-file\n");
  CHECK(ws.shell("grep -rl made-up ../kubernetes/cache/files || true") == "");
}

TEST_CASE("a pod that can never start, or cannot reach the cache, fails its step and is removed") {
  const OnKubernetes ws;
  const std::string kind = "kind = 'kubernetes'\nimage = 'localhost/tiny:1'\n";
  ws.write("workspace.toml",
           ws.read("workspace.toml") +
               "[executors.image]\nkind = 'kubernetes'\nimage = 'localhost/none:1'\n"
               "pod.containers = [{ imagePullPolicy = 'Never' }]\n"
               "[executors.account]\n" +
               kind + "pod.serviceAccountName = 'nobody'\n" + "[executors.volume]\n" + kind +
               "pod.volumes = [{ name = 'v', secret.secretName = 'absent' }]\n"
               "pod.containers = [{ volumeMounts = [{ name = 'v', mountPath = '/v' }] }]\n" +
               "[executors.misspelt]\n" + kind + "pod.nodeSelecter.a = 'b'\n" + "[executors.cut_off]\n" +
               kind +
               "pod.containers = [{ env = [{ name = 'http_proxy', value = 'http://127.0.0.1:1' }] }]\n");
  std::string targets;
  for (const char* name : {"image", "account", "volume", "misspelt", "cut_off"}) {
    targets += step(name, fmt::format("echo {} > $OUT", name), fmt::format("executor = '{}'", name));
  }
  ws.write("BUILD.toml", targets);
  const Report report = ws.build({"-k"}, 1);
  CHECK_MENTIONS(report["//:image"].error, "can never start");
  CHECK_MENTIONS(report["//:image"].error, "ErrImageNeverPull");
  CHECK_MENTIONS(report["//:account"].error, "serviceaccount \"nobody\" not found");
  CHECK_MENTIONS(report["//:volume"].error, "secret \"absent\" not found");
  CHECK_MENTIONS(report["//:misspelt"].error, "nodeSelecter");
  CHECK_MENTIONS(report["//:cut_off"].error, "the pod cannot read the shared cache");
  CHECK(ws.objects() == "");
}

TEST_CASE("an evicted pod resumes from its checkpoint, with no build running, and its Job is picked up") {
  const OnKubernetes ws;
  const Pause pause;
  ws.declare_training(pause);
  ws.abandon_at(pause);
  ws.evict("mlbuild/job");
  wait_until("the Job is complete", [&] { return contains(ws.shell("kubectl get jobs"), "Complete"); });
  ws.shell("kubectl delete jobs --all");
  const Report report = ws.build_there();
  CHECK_MENTIONS(report.err, "picked up");
  CHECK_MENTIONS(report["//:train"].reasons, "resumed");
  CHECK_OMITS(report.err, "trained 1");
  CHECK(ws.output("train/out") == "1\n2\n3\n");

  // This pod gets no time to save, so only what it uploaded as it ran is left.
  Process build = ws.start({":train", "--executor=remote", "--force"});
  pause.wait_until_reached();
  wait_until("its checkpoint is in the cache",
             [&] { return !ws.shell("grep -rlzxP '1\\n2\\n' ../kubernetes/cache/files || true").empty(); });
  ws.shell("sleep 3");
  const std::string processes = ws.freeze("mlbuild/job");
  ws.evict("mlbuild/job");
  ws.shell("kill -KILL " + processes);
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(occurrences(outcome.err, "trained 1") == 1);
  CHECK_MENTIONS(outcome.err, "resumed");
  ws.wait_until_clean();
}

TEST_CASE("a refusal that has passed does not fail a Job that later waits for its pod's replacement") {
  const OnKubernetes ws;
  ws.write("workspace.toml", ws.read("workspace.toml") +
                                 "[executors.late]\nkind = 'kubernetes'\nimage = 'localhost/tiny:1'\n"
                                 "pod.serviceAccountName = 'late'\n");
  // Saving takes longer than mlbuild waits for a pod that is refused.
  ws.write("BUILD.toml", step("a", R"(state=$MLBUILD_CHECKPOINT/state; if cp $state $OUT; then exit; fi
      trap 'sleep 40; echo saved > $state; exit 1' TERM; echo training $((6 * 7)); sleep 1000 & wait)",
                              "executor = 'late'\ncheckpoint = true"));
  Process build = ws.start({":a"});
  build.wait_for("serviceaccount \"late\" not found");
  ws.shell("kubectl create serviceaccount late");
  build.wait_for("training 42");
  ws.evict("mlbuild/job");
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(ws.output("a/out") == "saved\n");
}

TEST_CASE("when the pod of either node is evicted, both start again from the checkpoint") {
  OnKubernetes ws;
  // The first stream of the log stays open and silent, as after a rotation.
  ws.write("../faulty/kubectl",
           "#!/bin/sh\n[ $1 != logs ] || ! mkdir " + ws.path("../hung") +
               " 2>/dev/null || exec sleep 1000\nexec " + std::string(trim(ws.shell("command -v kubectl"))) +
               " \"$@\"\n",
           0755);
  ws.put_first_on_path("../faulty");
  const Pause pause;
  ws.write("BUILD.toml", step("a",
                              R"~(state=$MLBUILD_CHECKPOINT/state; touch $state; n=$(wc -l < $state)
      echo "start $n"; [ $n != 2 ] || { cat $state $state-* > $OUT; exit; }
      trap 'echo shard $n >> $state-$NODE_RANK; exit' TERM
      [ $NODE_RANK = 0 ] || { sleep 1000 & wait; }; trap - TERM; echo again >> $state; )~" +
                                  pause.command(),
                              "checkpoint = true\nresources.nodes = 2"));
  Process build = ws.start_there();
  build.wait_for("[node 1] start 0");
  pause.wait_until_reached();
  ws.evict("batch.kubernetes.io/job-completion-index=1");
  build.wait_for("[node 1] start 1");
  pause.wait_until_reached();
  ws.evict("batch.kubernetes.io/job-completion-index=0");
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK_MENTIONS(outcome.err, "[node 1] start 2");
  CHECK(ws.output("a/out") == "again\nagain\nshard 0\nshard 1\n");
  ws.wait_until_clean();
}

TEST_CASE("when a node's pod dies without notice, all go back to a checkpoint that has every shard") {
  const OnKubernetes ws;
  const Pause pause;
  ws.write("BUILD.toml",
           step("a",
                R"~(cd $MLBUILD_CHECKPOINT; if cat shard0 shard1 > $OUT; then exit; fi
      echo first $NODE_RANK > shard$NODE_RANK; [ $NODE_RANK = 0 ] || sleep 1000; )~" +
                    pause.command() + "; echo second 0 > shard0; echo saved $((6 * 7)); sleep 1000",
                "checkpoint = true\nresources.nodes = 2"));
  Process build = ws.start_there();
  pause.wait_until_reached();
  wait_until("both shards are in the cache", [&] {
    return occurrences(ws.shell("grep -rlx 'first [01]' ../kubernetes/cache/files || true"), "\n") == 2;
  });
  ws.shell("sleep 3");
  const std::string node = "batch.kubernetes.io/job-completion-index=1";
  const std::string processes = ws.freeze(node);
  pause.release();
  build.wait_for("saved 42");
  ws.shell("sleep 10");  // An upload is due within this time.
  ws.evict(node);
  ws.shell("kill -KILL " + processes);
  const Outcome outcome = build.wait();
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_MENTIONS(outcome.err, "the last whole checkpoint");
  CHECK(ws.output("a/out") == "first 0\nfirst 1\n");
}

TEST_CASE("two builds whose Jobs each have room for one of two pods both finish") {
  const OnKubernetes ws;
  const Launch elsewhere = ws.share_two_seats(
      step("a", "echo a > $OUT", "resources.nodes = 2") + step("b", "echo b > $OUT", "resources.nodes = 2"),
      "pod.schedulingGates = [{ name = 'example.com/gate' }]");
  const auto open_gates = [&](const std::string& selector) {
    ws.shell("for pod in $(kubectl get pods -o name -l " + selector +
             R"(); do kubectl patch $pod -p '{"spec": {"schedulingGates": null}}' || true; done)");
  };

  Process older = ws.start({":a", "--executor=remote"});
  ws.wait_for_pods("status.phase=Pending", 2);
  Process younger({mlbuild_program(), ":b", "--executor=remote"}, elsewhere);
  ws.wait_for_pods("status.phase=Pending", 4);
  open_gates("batch.kubernetes.io/job-completion-index=0");
  ws.wait_for_pods("spec.nodeName!=", 2);
  wait_until(
      "both builds have ended",
      [&] {
        open_gates("mlbuild/job");
        return !older.running() && !younger.running();
      },
      180);
  CHECK_MENTIONS(older.wait().err + younger.wait().err, "its Job is withdrawn");
  CHECK(ws.output("a/out") == "a\n");
  CHECK(ws.read("../other/mlbuild-out/b/out") == "b\n");
  ws.wait_until_clean();
}

TEST_CASE("a Job that can never fit is withdrawn, which lets another run, and is submitted again") {
  const OnKubernetes ws;
  const Launch elsewhere =
      ws.share_two_seats(step("big", "true", "resources.nodes = 3") + step("small", "echo small > $OUT"));
  Process big = ws.start({":big", "--executor=remote"});
  ws.wait_for_pods("spec.nodeName!=", 2);
  CHECK(Process({mlbuild_program(), ":small", "--executor=remote"}, elsewhere).wait(180).status == 0);
  CHECK(ws.read("../other/mlbuild-out/small/out") == "small\n");
  big.wait_for("//:big: its Job is withdrawn");
  ws.wait_for_pods("spec.nodeName!=,status.phase=Running", 2);
  big.signal(SIGINT);
  CHECK(big.wait().status == 130);
  ws.wait_until_clean();
}

TEST_CASE("under RuntimeDefault, a step in a pinned image is cached, and no pod is needed to tell") {
  OnKubernetes ws;
  const std::string start =
      "[executors.remote]\nkind = 'kubernetes'\nimage = '" + ws.pinned_image() +
      "'\npod.securityContext = { seccompProfile.type = 'RuntimeDefault', runAsUser = 1000 }\n";
  ws.write("workspace.toml",
           start + replace_all(start, "remote", "mounting") +
               "pod.volumes = [{ name = 'v', configMap.name = 'kube-root-ca.crt' }]\n"
               "[[executors.mounting.pod.containers]]\nenv = [{ name = 'ADDED', value = 'x' }]\n"
               "volumeMounts = [{ name = 'v', mountPath = '/usr/v' }]\n");
  ws.write(
      "BUILD.toml",
      step("plain", "cat /etc/edition > $OUT") +
          step(
              "own",
              "if cat /usr/v/ca.crt; then exit 1; fi; echo $(cat /etc/edition) $FROM_IMAGE ${ADDED:-} > $OUT",
              "executor = 'mounting'\nenvironment.image = '" + ws.pinned_image() + "'"));
  CHECK(ws.build_there().ran() == "own plain");
  CHECK(ws.output("own/out") + ws.output("plain/out") == "first yes\nfirst\n");

  const std::string targets = ws.read("BUILD.toml");
  ws.write("BUILD.toml", step("beside", "cat /usr/v/ca.crt > $OUT", "executor = 'mounting'"));
  CHECK_MENTIONS(ws.build().err, "its result will not be reused");
  CHECK_MENTIONS(ws.build({":beside", "-n"})["//:beside"].reasons, "may have read the volume at /usr/v");
  ws.write("BUILD.toml", targets);

  ws.write("../faulty/kubectl", "#!/bin/sh\nexit 1\n", 0755);
  ws.put_first_on_path("../faulty");
  CHECK(ws.build_there().with_status("cached") == "own plain");
  ws.remove(".mlbuild");
  CHECK(ws.build_there().with_status("cached") == "own plain");
  CHECK(ws.build({":own", "--executor=local"})["//:own"].status == "cached");
  ws.write("workspace.toml", replace_all(ws.read("workspace.toml"), "tiny@sha256:", "tiny@sha256:0"));
  CHECK(ws.build_there({":plain", "-n"})["//:plain"].status == "stale");
}

TEST_CASE("under RuntimeDefault, a result is reused only while its image's tag has not moved") {
  const OnKubernetes ws;
  ws.run_unwatched_under_a_tag();
  ws.write("BUILD.toml", step("a", "cat /etc/edition > $OUT"));
  CHECK_OMITS(ws.build_there().err, "only the programs named");
  CHECK(ws.build_there().with_status("cached") == "a");
  CHECK(ws.build_there({"-n"}).with_status("cached") == "a");

  ws.move_tag_to("localhost/tiny:2");
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "the image or its set-up changed");
  CHECK(ws.output("a/out") == "second\n");

  ws.move_tag_to("localhost/tiny:1");
  CHECK(ws.build_there().with_status("cached") == "a");
  CHECK(ws.output("a/out") == "first\n");
}

TEST_CASE("under RuntimeDefault, a resumed result is reused only if all its pods ran in one image") {
  const OnKubernetes ws;
  const Pause pause;
  ws.run_unwatched_under_a_tag();
  const auto interrupt_and_resume_in = [&](const std::string& image) {
    Process build = ws.start_there();
    build.wait_for("trained 2");
    pause.wait_until_reached();
    build.signal(SIGINT);
    CHECK(build.wait().status == 130);
    pause.wait_until_left();
    ws.move_tag_to(image);
    const Report report = ws.build_there();
    CHECK_MENTIONS(report["//:train"].reasons, "resumed");
    CHECK(ws.output("train/out") == "1\n2\n3\n");
    return report.err;
  };
  ws.declare_training(pause);
  CHECK_OMITS(interrupt_and_resume_in("localhost/tiny:1"), "will not be reused");
  CHECK(ws.build_there().with_status("cached") == "train");

  ws.write("BUILD.toml", replace_all(ws.read("BUILD.toml"), "touch $state", ": >> $state"));
  CHECK_MENTIONS(interrupt_and_resume_in("localhost/tiny:2"), "were not seen to run in one image");
  CHECK(ws.build_there({"-n"})["//:train"].status == "stale");
}

TEST_CASE("under RuntimeDefault, a result is not reused if no build saw the pod that made it") {
  const OnKubernetes ws;
  const Pause pause;
  ws.run_unwatched_under_a_tag();
  ws.write("BUILD.toml",
           step("a", "grep second /etc/edition || { " + pause.command() + "; }; cat /etc/edition > $OUT"));
  ws.abandon_at(pause);
  ws.move_tag_to("localhost/tiny:2");
  ws.evict("mlbuild/job");
  wait_until("the Job is complete", [&] { return contains(ws.shell("kubectl get jobs"), "Complete"); });
  ws.shell("kubectl delete jobs --all");
  ws.wait_until_clean();
  CHECK_MENTIONS(ws.build_there().err, "were not seen to run in one image");
  CHECK(ws.output("a/out") == "second\n");

  ws.move_tag_to("localhost/tiny:1");
  Process again = ws.start_there();
  CHECK(pause.finish(again).status == 0);
  CHECK(ws.output("a/out") == "first\n");
}

TEST_CASE("a step sees the pod's volumes, and has time to save when its pod is told to end") {
  const OnKubernetes ws;
  const std::string data = ws.write("../remote-tools/data/rows", "one\n");
  ws.write("BUILD.toml", step("a", "cat " + data + " > $OUT"));
  ws.build_there();
  CHECK_MENTIONS(ws.run({"lineage", ":a", "--full"}).out, "pod_image=localhost/tiny:1");
  ws.write("../remote-tools/data/rows", "two\n");
  CHECK_MENTIONS(ws.build_there()["//:a"].reasons, "rows changed");
  CHECK(ws.output("a/out") == "two\n");

  const Pause pause;
  ws.declare_slow_saving(pause);
  Process build = ws.start_there();
  pause.wait_until_reached();
  ws.evict("mlbuild/job");
  CHECK(build.wait().status == 0);
  CHECK(ws.output("train/out") == "saved\n");
}

TEST_CASE("pods use a bucket with the keys that they are lent, which are renewed while they run") {
  OnKubernetes ws;
  Process bucket({"python3", source_folder() + "/tests/outside/bucket_server.py", "s3", "10.89.0.10"},
                 {ws.top, ws.launch.env});
  bucket.wait_for(" is the port");
  ws.launch.env["AWS_ENDPOINT_URL"] = "http://10.89.0.10:" + bucket.err().substr(0, bucket.err().find(' '));
  ws.launch.env["MLBUILD_REMOTE_CACHE"] = "s3://bucket/team";
  ws.write("../home/.aws/config", "[default]\ncredential_process = vault\n");
  const auto give_token = [&](const std::string& token) {
    ws.write("../aws",
             fmt::format(R"(#!/bin/sh
      echo '{{"AccessKeyId": "LENT", "SecretAccessKey": "s", "SessionToken": "{}",
        "Expiration": "'$(date -Iseconds -d '4 seconds')'"}}')",
                         token),
             0755);
    ws.shell("mv ../aws ../offered");
  };
  give_token("earlier");
  const Pause pause;
  ws.write("BUILD.toml", step("a", pause.command() + "; echo done > $OUT"));
  Process build = ws.start_there();
  pause.wait_until_reached();
  give_token("later");
  // Any change to a pod makes the kubelet look at its Secret, which it otherwise does once a minute.
  wait_until("the pod has the new token", [&] {
    return contains(ws.shell(R"(pod=$(kubectl get pods -o name); kubectl annotate --overwrite $pod at=$RANDOM
        kubectl exec $pod -- cat /mlbuild-pod/secret/credentials)"),
                    "later");
  });
  const size_t before = bucket.err().size();
  CHECK(pause.finish(build).status == 0);
  CHECK(ws.output("a/out") == "done\n");
  CHECK_MENTIONS(bucket.err().substr(before), "PUT /bucket/team/");
  CHECK_OMITS(bucket.err().substr(before), "earlier");

  // Copies of mlbuild go when another is sent, unless they are new or a Job uses them.
  ws.shell(R"(kubectl label configmaps -l mlbuild/program mlbuild/program-
      for name in old used; do kubectl create configmap $name; kubectl label configmap $name mlbuild/upload=$name; done
      kubectl create job used --image=localhost/tiny:1 -- true; kubectl label job used mlbuild/upload=used)");
  ws.write("../aging/kubectl",
           "#!/bin/bash\nset -o pipefail\n[[ $* == *creationTimestamp* ]] || exec " +
               ws.path("../offered/kubectl") + " \"$@\"\n" + ws.path("../offered/kubectl") +
               R"( "$@" | sed -E 's/^(old|used) 2.../\1 2000/')",
           0755);
  ws.put_first_on_path("../aging");
  ws.write("BUILD.toml", step("a", "echo again > $OUT"));
  CHECK_MENTIONS(ws.build_there().err, "sending mlbuild");
  const std::string kept = ws.shell("kubectl get configmaps -o name");
  CHECK_OMITS(kept, "/old");
  CHECK_MENTIONS(kept, "/used");
  CHECK(occurrences(kept, "-0\n") == 2);
}

TEST_CASE("Kubernetes without a shared cache that pods can reach is refused before anything starts") {
  TestWorkspace ws;
  ws.write("workspace.toml", "[executors.k]\nkind = 'kubernetes'\nimage = 'localhost/tiny:1'");
  ws.write("BUILD.toml",
           step("here", "touch $OUT") + step("there", "true", "executor = 'k'\ninputs.a = ':here'"));
  const std::string settings = ws.read("workspace.toml");
  ws.write("workspace.toml", settings + "\npod.containers.name = 'a'");
  CHECK_MENTIONS(ws.run({":there"}, 2).err, "executors.k.pod.containers must be an array");
  ws.write("workspace.toml", settings);
  for (const auto& [cache, cause] : Variables{{"", "there is none"},
                                              {"../cache", "mounts no volume at"},
                                              {"http://localhost:1/cache", "is only on this machine"}}) {
    ws.launch.env["MLBUILD_REMOTE_CACHE"] = cache;
    const std::string said = ws.run({":there"}, 2).err;
    CHECK_MENTIONS(said, cause);
    CHECK_OMITS(said, start_mark("here"));
  }
}

}  // namespace
}  // namespace mlbuild::test
