// The pipeline workload on SimGrid, an actor for each queue. Prints its seconds and its makespan.
#include <array>
#include <chrono>
#include <cstdio>
#include <simgrid/s4u.hpp>
#include <vector>

namespace sg = simgrid::s4u;
constexpr long QUEUES = 8, LOOK_BACK = 11, ENQUEUE = 1000;

int main(int argc, char** argv) {
    sg::Engine engine(&argc, argv);
    const long commands = std::stol(argv[1]);
    auto* zone = sg::create_full_zone("zone");
    auto* host = zone->create_host("gpu", 1.0)->seal();
    zone->seal();

    const auto start = std::chrono::steady_clock::now();
    auto copy = sg::Semaphore::create(1), kernels = sg::Semaphore::create(4);
    // Each queue waits for the commands of one other queue, in order, so one count for each suffices.
    std::vector<sg::SemaphorePtr> done;
    for (long queue = 0; queue < QUEUES; queue++) done.push_back(sg::Semaphore::create(0));
    std::vector<std::array<double, 4>> stamps(commands);
    for (long first = 0; first < QUEUES; first++) {
        sg::Actor::create("queue", host, [&, first] {
            for (long i = first; i < commands; i += QUEUES) {
                const double enqueued = (i + 1) * ENQUEUE;
                sg::this_actor::sleep_until(enqueued);
                if (i >= LOOK_BACK) done[(i - LOOK_BACK) % QUEUES]->acquire();
                const bool is_copy = (i + i / QUEUES) % 4 == 0;
                const double ready = sg::Engine::get_clock();
                (is_copy ? copy : kernels)->acquire();
                const double started = sg::Engine::get_clock();
                sg::this_actor::sleep_for(is_copy ? 1000 + i * 104729 % 4001 : 3000 + i * 7919 % 6007);
                (is_copy ? copy : kernels)->release();
                stamps[i] = {enqueued, ready, started, sg::Engine::get_clock()};
                done[first]->release();
            }
        });
    }
    engine.run();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("%f %.0f\n", seconds.count(), sg::Engine::get_clock());
}
