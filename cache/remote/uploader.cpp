#include "cache/remote/uploader.h"

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>

#include "cache/base/environment.h"
#include "cache/base/immortal.h"
#include "cache/base/start_thread.h"

namespace kernary::remote {
namespace {

constexpr std::size_t most_queued_uploads = 10'000;
/// Uploads go in batches of about this size, so that one exchange fits its deadline on a slow link.
constexpr std::size_t upload_batch_bytes = 1 << 18;

}  // namespace

/// One process's part of an uploader.
class Uploader::Queue {
 public:
  Queue() {
    [[maybe_unused]] static const int registered = std::atexit(flush_all);
    const std::scoped_lock lock(all().mutex);
    all().queues.insert(this);
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    flush();
    const std::scoped_lock lock(all().mutex);
    all().queues.erase(this);
  }

  static void flush_all() {
    const std::scoped_lock lock(all().mutex);
    for (Queue* queue : all().queues) queue->flush();
  }

  void push(Client& client, Upload upload) {
    const std::scoped_lock lock(mutex_);
    if (start(client) && uploads_.size() < most_queued_uploads)
      uploads_.push_back(std::move(upload));
    changed_.notify_all();
  }

  void keep_renewing(Client& client, const std::string& lease) {
    const std::scoped_lock lock(mutex_);
    if (start(client)) leases_.insert(lease);
  }

  void stop_renewing(const std::string& lease) {
    const std::scoped_lock lock(mutex_);
    leases_.erase(lease);
  }

  void flush() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return uploads_.empty() && !is_sending_; });
  }

 private:
  struct All {
    std::mutex mutex;
    std::set<Queue*> queues;
  };

  static All& all() {
    static Immortal<PerProcess<All>> of_this_process;
    return *of_this_process.value;
  }

  bool start(Client& client) {
    try {
      if (!thread_.joinable()) {
        thread_ =
            start_thread([this, &client](const std::stop_token& stop) { work(client, stop); });
      }
    } catch (const std::system_error& error) {
      warn_once(lacks_a_thread_,
                std::string("not uploading, for want of a thread: ") + error.what());
    }
    return thread_.joinable();
  }

  void work(Client& client, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
      changed_.wait_for(lock, stop, lease_time / 4, [&] { return !uploads_.empty(); });
      is_sending_ = true;
      const std::vector<Command> batch = take_batch(lock);
      lock.unlock();
      if (!batch.empty() && client.takes_writes()) client.exchange(batch);
      lock.lock();
      is_sending_ = false;
      changed_.notify_all();
    }
  }

  std::vector<Command> take_batch(std::unique_lock<std::mutex>& lock) {
    std::vector<Command> batch;
    for (const std::string& lease : leases_) {
      batch.push_back({"PEXPIRE", lease, std::to_string(lease_time.count())});
    }
    for (std::size_t bytes = 0; bytes < upload_batch_bytes && !uploads_.empty();) {
      const Upload upload = std::move(uploads_.front());
      uploads_.pop_front();
      lock.unlock();
      for (Command& command : upload()) {
        for (const std::string& word : command) bytes += word.size();
        batch.push_back(std::move(command));
      }
      lock.lock();
    }
    return batch;
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Upload> uploads_;
  std::set<std::string> leases_;
  bool is_sending_ = false;
  std::atomic<bool> lacks_a_thread_ = false;
  std::jthread thread_;
};

Uploader::Uploader(Client& client) : client_(client) {}

Uploader::~Uploader() = default;

void Uploader::queue(Upload upload) {
  const ForkShield shield;
  queue_->push(client_, std::move(upload));
}

void Uploader::flush() {
  const ForkShield shield;
  Queue& queue = *queue_;
  const ForkWindow window;
  queue.flush();
}

void Uploader::flush_all() { Queue::flush_all(); }

Uploader::Lease::Lease(Uploader& uploader, std::string key)
    : uploader_(uploader), key_(std::move(key)) {
  const ForkShield shield;
  uploader_.queue_->keep_renewing(uploader_.client_, key_);
}

Uploader::Lease::~Lease() {
  uploader_.queue_->stop_renewing(key_);
  // If it had lapsed and is now another's, ending it costs at worst one more compile.
  uploader_.queue([key = key_] { return std::vector<Command>{{"DEL", key}}; });
}

}  // namespace kernary::remote
