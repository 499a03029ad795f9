// The thread pool. One job runs at a time, and its caller works on it too; a second caller
// meanwhile runs its job alone. Workers are plain pthreads that never take the GIL.

// task, call, the task's data, the number of tasks, the next task to claim, workers on the job
!job = !llvm.struct<(ptr, ptr, ptr, i64, i64, i64)>

llvm.func @pthread_create(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_mutex_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
llvm.func @pthread_cond_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_wait(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_signal(!llvm.ptr) -> i32
llvm.func @sched_yield() -> i32

// Larger than a mutex or a condition variable on any system. The mutex guards what follows it.
llvm.mlir.global internal @mutex(dense<0> : tensor<16xi64>) : !llvm.array<16 x i64>
llvm.mlir.global internal @posted(dense<0> : tensor<16xi64>) : !llvm.array<16 x i64>
llvm.mlir.global internal @open_job(0 : i64) : i64
llvm.mlir.global internal @jobs_posted(0 : i64) : i64
llvm.mlir.global internal @workers(0 : i64) : i64
llvm.mlir.global internal @threads(1 : i64) : i64

// Also called in the child of a fork, where the workers are gone and the mutex may be held.
llvm.func @reset_threads(%threads: i64) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %open_at = llvm.mlir.addressof @open_job : !llvm.ptr
  %workers_at = llvm.mlir.addressof @workers : !llvm.ptr
  %threads_at = llvm.mlir.addressof @threads : !llvm.ptr
  llvm.call @pthread_mutex_init(%mutex, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.call @pthread_cond_init(%posted, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.store %null, %open_at : !llvm.ptr, !llvm.ptr
  llvm.store %zero, %workers_at : i64, !llvm.ptr
  llvm.store %threads, %threads_at : i64, !llvm.ptr
  llvm.return
}

// Claims runs of tasks until none is left. A run is half of one thread's share of the rest:
// long at first, so that threads fault in different huge pages, and short near the end.
llvm.func internal @work(%job: !llvm.ptr) attributes {no_inline} {
  %one = arith.constant 1 : i64
  %ok = arith.constant 0 : i32
  %fixed = llvm.load %job : !llvm.ptr -> !llvm.struct<(ptr, ptr, ptr, i64)>
  %task = llvm.extractvalue %fixed[0] : !llvm.struct<(ptr, ptr, ptr, i64)>
  %call = llvm.extractvalue %fixed[1] : !llvm.struct<(ptr, ptr, ptr, i64)>
  %data = llvm.extractvalue %fixed[2] : !llvm.struct<(ptr, ptr, ptr, i64)>
  %count = llvm.extractvalue %fixed[3] : !llvm.struct<(ptr, ptr, ptr, i64)>
  %next_at = llvm.getelementptr %job[0, 4] : (!llvm.ptr) -> !llvm.ptr, !job
  %threads_at = llvm.mlir.addressof @threads : !llvm.ptr
  %threads = llvm.load %threads_at : !llvm.ptr -> i64
  %shares = arith.addi %threads, %threads : i64
  llvm.br ^claim
^claim:
  %next = llvm.load %next_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %rest = arith.subi %count, %next : i64
  %share = arith.divsi %rest, %shares : i64
  %run = arith.maxsi %share, %one : i64
  %first = llvm.atomicrmw add %next_at, %run monotonic : !llvm.ptr, i64
  %past = arith.addi %first, %run : i64
  %stop = arith.minsi %past, %count : i64
  %any = arith.cmpi slt, %first, %count : i64
  llvm.cond_br %any, ^run(%first : i64), ^done
^run(%number: i64):
  %status = llvm.call %task(%call, %data, %number) : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i64) -> i32
  %succeeded = arith.cmpi eq, %status, %ok : i32
  llvm.cond_br %succeeded, ^advance, ^failed
^advance:
  %following = arith.addi %number, %one : i64
  %more = arith.cmpi slt, %following, %stop : i64
  llvm.cond_br %more, ^run(%following : i64), ^claim
^failed:
  llvm.store %count, %next_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.br ^done
^done:
  llvm.return
}

llvm.func internal @worker(%unused: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  // Some 50 µs of yielding before it sleeps: enough to catch a program's next kernel.
  %patience = arith.constant 200 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %open_at = llvm.mlir.addressof @open_job : !llvm.ptr
  %jobs_at = llvm.mlir.addressof @jobs_posted : !llvm.ptr
  llvm.br ^poll(%zero, %zero : i64, i64)
^poll(%seen: i64, %polls: i64):
  %peeked = llvm.load %jobs_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %nothing_new = arith.cmpi eq, %peeked, %seen : i64
  %patient = arith.cmpi slt, %polls, %patience : i64
  %again = arith.andi %nothing_new, %patient : i1
  llvm.cond_br %again, ^yield, ^lock
^yield:
  llvm.call @sched_yield() : () -> i32
  %polled = arith.addi %polls, %one : i64
  llvm.br ^poll(%seen, %polled : i64, i64)
^lock:
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  llvm.br ^look
^look:
  %jobs = llvm.load %jobs_at : !llvm.ptr -> i64
  %idle = arith.cmpi eq, %jobs, %seen : i64
  llvm.cond_br %idle, ^sleep, ^join
^sleep:
  llvm.call @pthread_cond_wait(%posted, %mutex) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.br ^look
^join:
  %job = llvm.load %open_at : !llvm.ptr -> !llvm.ptr
  %is_open = llvm.icmp "ne" %job, %null : !llvm.ptr
  scf.if %is_open {
    %helpers_at = llvm.getelementptr %job[0, 5] : (!llvm.ptr) -> !llvm.ptr, !job
    llvm.atomicrmw add %helpers_at, %one monotonic : !llvm.ptr, i64
    llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
    llvm.call @work(%job) : (!llvm.ptr) -> ()
    llvm.atomicrmw sub %helpers_at, %one release : !llvm.ptr, i64
  } else {
    llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  }
  llvm.br ^poll(%jobs, %zero : i64, i64)
}

// Offers a job to `wanted` workers, starting those that are missing. False if the pool is busy.
llvm.func internal @post(%job: !llvm.ptr, %wanted: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %open_at = llvm.mlir.addressof @open_job : !llvm.ptr
  %jobs_at = llvm.mlir.addressof @jobs_posted : !llvm.ptr
  %workers_at = llvm.mlir.addressof @workers : !llvm.ptr
  %worker = llvm.mlir.addressof @worker : !llvm.ptr
  %thread = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %other = llvm.load %open_at : !llvm.ptr -> !llvm.ptr
  %is_free = llvm.icmp "eq" %other, %null : !llvm.ptr
  scf.if %is_free {
    llvm.store %job, %open_at : !llvm.ptr, !llvm.ptr
    llvm.atomicrmw add %jobs_at, %one monotonic : !llvm.ptr, i64
    // If a thread cannot be started, the job merely has fewer helpers.
    %started = llvm.load %workers_at : !llvm.ptr -> i64
    scf.for %k = %started to %wanted step %one : i64 {
      llvm.call @pthread_create(%thread, %null, %worker, %null) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    }
    %workers = arith.maxsi %started, %wanted : i64
    llvm.store %workers, %workers_at : i64, !llvm.ptr
  }
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  %to_wake = arith.select %is_free, %wanted, %zero : i64
  scf.for %k = %zero to %to_wake step %one : i64 {
    llvm.call @pthread_cond_signal(%posted) : (!llvm.ptr) -> i32
  }
  llvm.return %is_free : i1
}

// Runs `task(call, data, k)` for each k below `count`, until one returns other than 0.
llvm.func internal @run_tasks(%call: !llvm.ptr, %task: !llvm.ptr, %data: !llvm.ptr, %count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %job = llvm.alloca %one x !job : (i64) -> !llvm.ptr
  %0 = llvm.mlir.zero : !job
  %1 = llvm.insertvalue %task, %0[0] : !job
  %2 = llvm.insertvalue %call, %1[1] : !job
  %3 = llvm.insertvalue %data, %2[2] : !job
  %4 = llvm.insertvalue %count, %3[3] : !job
  llvm.store %4, %job : !job, !llvm.ptr
  %threads_at = llvm.mlir.addressof @threads : !llvm.ptr
  %threads = llvm.load %threads_at : !llvm.ptr -> i64
  %useful = arith.minsi %threads, %count : i64
  %wanted = arith.subi %useful, %one : i64
  %wants_help = arith.cmpi sgt, %wanted, %zero : i64
  llvm.cond_br %wants_help, ^post, ^alone
^post:
  %is_shared = llvm.call @post(%job, %wanted) : (!llvm.ptr, i64) -> i1
  llvm.cond_br %is_shared, ^shared, ^alone
^alone:
  llvm.call @work(%job) : (!llvm.ptr) -> ()
  llvm.br ^done
^shared:
  llvm.call @work(%job) : (!llvm.ptr) -> ()
  // Once the job is closed no worker joins it, so one that is slow to wake is not waited for.
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %open_at = llvm.mlir.addressof @open_job : !llvm.ptr
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  llvm.store %null, %open_at : !llvm.ptr, !llvm.ptr
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  %helpers_at = llvm.getelementptr %job[0, 5] : (!llvm.ptr) -> !llvm.ptr, !job
  llvm.br ^wait
^wait:
  %helpers = llvm.load %helpers_at atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %finished = arith.cmpi eq, %helpers, %zero : i64
  llvm.cond_br %finished, ^done, ^yield
^yield:
  llvm.call @sched_yield() : () -> i32
  llvm.br ^wait
^done:
  llvm.return
}
