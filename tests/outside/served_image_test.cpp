#include <csignal>

#include "outside/server.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

TEST_CASE("an exported image answers in Podman, and its manifests on Kubernetes") {
  TestWorkspace ws;
  ws.need_program("podman");
  offer_program(ws, "kubectl");
  ws.shell("(echo size,big; for i in $(seq 60); do echo $i,$((i > 30)); done) > shop.csv");
  ws.write("BUILD.toml",
           "[shop]\nrule = 'table_dataset'\ninputs.file = 'shop.csv'\nparams.label = 'big'\n"
           "[train]\nrule = 'torch_train'\ninputs.data = ':shop'\nparams.epochs = 100\n");
  ws.run({"model", "register", ":train", "My_shop"});
  ws.shell("umask 077; " + shell_word(mlbuild_program()) +
           " model export My_shop@1 --format docker --to image");
  CHECK(ws.shell("find image -iname '*python*'") == "");

  // From here on the test is in the cluster's own network.
  const Server cluster(ws, "kubernetes");
  ws.launch.env["KUBECONFIG"] = cluster.folder + "/kubeconfig";
  ws.launch.env["CONTAINERS_CONF"] =
      ws.write("../containers.conf",
               "[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\n");
  const std::string podman =
      "podman --root $PWD/../p --runroot $PWD/../pr --tmpdir $PWD/../pt --storage-driver vfs --runtime runc ";
  const auto ask = [&](const std::string& address) {
    return ws.shell(
        "curl -sS --noproxy '*' --retry 100 --retry-delay 1 --retry-connrefused -H 'Authorization: Bearer "
        "made-up' "
        R"(-d '{"inputs": {"size": [59]}}' http://)" +
        address + ":8000/invocations");
  };
  ws.shell(podman +
           "build -q --pull-never --layers=false -t docker.io/library/my-shop:1 image && rm -r image/server");
  Process container(
      {"bash", "-c",
       "exec " + podman +
           "run --rm --pull never --network host --ulimit nofile=1024 --ulimit nproc=1024 --read-only "
           "-e MLBUILD_SERVE_TOKEN=made-up my-shop:1 --host 127.0.0.1"},
      {ws.top, ws.launch.env});
  const std::string answer = ask("127.0.0.1");
  CHECK(json_at(answer, "/predictions/0/prediction") == "1");
  container.signal(SIGTERM);
  CHECK(container.wait().status == 0);

  ws.shell(podman + "save my-shop:1 | ctr -a ../kubernetes/socket -n k8s.io images import -");
  ws.shell(
      "kubectl create secret generic my-shop --from-literal=token=made-up && kubectl apply -f "
      "image/kubernetes.yaml");
  ws.shell("kubectl rollout status deployment/my-shop --timeout=110s");
  // This cluster has no kube-proxy, so the test goes to where the Service leads.
  std::string address;
  wait_until("the Service has an endpoint", [&] {
    address = ws.shell(
        "kubectl get endpointslices -l kubernetes.io/service-name=my-shop -o 'jsonpath={..addresses[0]}'");
    return !address.empty();
  });
  CHECK(ask(address) == answer);
  ws.shell("kubectl delete -f image/kubernetes.yaml");
  wait_until("the pod has ended", [&] { return ws.shell("kubectl get pods -o name").empty(); });
}

}  // namespace
}  // namespace mlbuild::test
