#include "executors/multinode/nodes.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <thread>

#include "executors/multinode/node_protocol.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

Job job_for_node(Job job, int rank) {
  const auto first = job.gpus.begin() + ptrdiff_t{rank} * job.action.gpus;
  job.gpus = Strings(first, first + job.action.gpus);
  return job;
}

/// The rank of whoever has connected; 0 for a stranger.
int rank_of(const Descriptor& stream, const std::string& token, int nodes) {
  const timeval patience{5, 0};
  const timeval forever{};
  std::string greeting = node_greeting(token, 0);
  setsockopt(stream.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  recv(stream.get(), greeting.data(), greeting.size(), MSG_WAITALL);
  setsockopt(stream.get(), SOL_SOCKET, SO_RCVTIMEO, &forever, sizeof(forever));
  int rank = nodes - 1;
  while (rank > 0 && greeting != node_greeting(token, rank)) {
    --rank;
  }
  return rank;
}

}  // namespace

Outcome run_nodes_here(const Job& job, JobListener& listener, Worker& worker) {
  try {
    const Loopback loopback = job.action.network ? Loopback() : worker.make_loopback();
    const NodePlace place{0, "127.0.0.1", free_port(), Peers::Here, &loopback};
    std::vector<std::jthread> threads;
    std::vector<Descriptor> followers;  // Closing them ends the threads.
    for (int rank = 1; rank < job.action.nodes; ++rank) {
      auto [ours, theirs] = make_socket_pair();
      followers.push_back(std::move(ours));
      threads.emplace_back([&, rank, stream = std::move(theirs)] {
        follow_leader(job_for_node(job, rank), {rank, "", 0, Peers::Here, &loopback}, stream, worker);
      });
    }
    NodeLogs logs(job, listener);
    Outcome outcome = lead_nodes(job_for_node(job, 0), place, followers, logs, listener, worker).outcome;
    logs.finish();
    return outcome;
  } catch (const SourceChanged&) {
    throw;
  } catch (const Error& error) {
    Outcome outcome;
    outcome.fail(error);
    return outcome;
  }
}

NodeGathering::NodeGathering(int port, std::string token, std::function<void()> before_restart)
    : listening_(listen_on(port)), token_(std::move(token)), before_restart_(std::move(before_restart)) {}

int NodeGathering::port() const {
  return port_of(listening_);
}

void NodeGathering::await_followers(int nodes, const std::function<void()>& while_waiting) {
  followers_ = std::vector<Descriptor>(nodes - 1);
  while (!std::ranges::all_of(followers_, &Descriptor::operator bool)) {
    throw_if_interrupted();
    while_waiting();
    Descriptor stream = is_readable(listening_, 0.1) ? accept_from(listening_) : Descriptor();
    if (const int rank = stream ? rank_of(stream, token_, nodes) : 0; rank > 0) {
      followers_[rank - 1] = std::move(stream);
    }
  }
}

Outcome NodeGathering::run(Job job, JobListener& listener, Worker& worker,
                           const std::function<void()>& while_waiting) {
  NodeLogs logs(job, listener);
  while (true) {
    await_followers(job.action.nodes, while_waiting);
    const NodePlace place{0, address_of(followers_[0]), free_port()};
    LedAttempt attempt = lead_nodes(job, place, followers_, logs, listener, worker);
    lost_ = attempt.lost;
    if (attempt.lost == 0 || !before_restart_ || interrupt_count() > 0) {
      logs.finish();
      return std::move(attempt.outcome);
    }
    logs.print(0, fmt::format("\nmlbuild: node {} is gone; all start again when it is back\n", attempt.lost));
    before_restart_();
    job.purpose = job.purpose == Job::Purpose::Rebuild ? Job::Purpose::Retry : job.purpose;
  }
}

void NodeGathering::dismiss() {
  for (const Descriptor& follower : std::exchange(followers_, {})) {
    NodeMessage{NodeMessage::Kind::Dismiss}.send_to(follower);
  }
}

bool join_nodes(const Job& job, int rank, const LeaderAddress& leader, Worker& worker) {
  const Descriptor stream = connect_to(leader.host, leader.port);
  return stream && send_all(stream, node_greeting(leader.token, rank)) &&
         follow_leader(job, {rank}, stream, worker);
}

}  // namespace mlbuild
