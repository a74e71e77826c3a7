#include "ui/models/background.h"

#include <QCoreApplication>

namespace stepscope::ui {
namespace {

struct TaskStopped : std::exception {};

std::vector<std::shared_ptr<Task>>& taskRegistry() {
    static std::vector<std::shared_ptr<Task>> tasks;
    return tasks;
}

/// Stops the task and removes it from the registry. Returns whether it was still running.
bool retire(Task& task) {
    const bool going = !task.stopped.exchange(true);
    std::erase_if(taskRegistry(), [&](const auto& other) { return other.get() == &task; });
    return going;
}

void runTask(const std::shared_ptr<Task>& task, const std::function<Background::Delivery(Task&)>& work) {
    Background::Delivery delivery;
    try {
        task->report(-1);
        delivery = work(*task);
    } catch (const std::exception& error) {
        delivery = [task, message = QString::fromUtf8(error.what())] { task->onFailure(message); };
    }
    if (task->stopped) {
        return;
    }
    QMetaObject::invokeMethod(
        QCoreApplication::instance(),
        [task, delivery = std::move(delivery)] {
            if (retire(*task)) {
                delivery();
            }
        },
        Qt::QueuedConnection);
}

} // namespace

void Task::report(double done) {
    if (stopped) {
        throw TaskStopped();
    }
    share = done;
}

void Task::cancel() {
    if (retire(*this)) {
        onFailure({});
    }
}

const std::vector<std::shared_ptr<Task>>& activeTasks() {
    return taskRegistry();
}

QThreadPool& backgroundThreads() {
    static QThreadPool pool;
    return pool;
}

void Background::start(const QString& title, std::function<Delivery(Task&)> work,
                       std::function<void(const QString&)> onFailure) {
    stop();
    task_ = std::make_shared<Task>();
    task_->title = title;
    task_->onFailure = std::move(onFailure);
    task_->age.start();
    taskRegistry().push_back(task_);

    // More threads than a small machine has cores, so that a long import does not hold up a click.
    constexpr int threads = 6;
    backgroundThreads().setMaxThreadCount(threads);
    backgroundThreads().start([task = task_, work = std::move(work)] { runTask(task, work); });
}

void Background::stop() {
    if (task_) {
        retire(*task_);
    }
}

} // namespace stepscope::ui
