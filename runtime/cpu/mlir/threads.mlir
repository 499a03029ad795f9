// The thread pool. One job runs at a time, and its caller works on it too; a second caller
// meanwhile runs its job by itself. Workers are plain pthreads that never take the GIL.
// A standalone module has a copy of this file, and so a pool of its own.
//
// A job is offered through one word, the gate. Its high half counts the seats that are free, and
// its low half the workers on the job. The mutex is only for going to sleep and for waking.

// How many of a part's tasks are claimed, on cache lines of its own.
!claims = !llvm.array<16 x i64>

llvm.func @pthread_create(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_join(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_mutex_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
llvm.func @pthread_cond_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_wait(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_signal(!llvm.ptr) -> i32
llvm.func @pthread_cond_broadcast(!llvm.ptr) -> i32
llvm.func @pthread_getspecific(i64) -> !llvm.ptr
llvm.func @sched_yield() -> i32
llvm.func @clock_gettime(i32, !llvm.ptr) -> i32

// Larger than a mutex or a condition variable on any system.
llvm.mlir.global internal @mutex(dense<0> : tensor<16xi64>) : !llvm.array<16 x i64>
llvm.mlir.global internal @posted(dense<0> : tensor<16xi64>) : !llvm.array<16 x i64>
// The gate, and the job behind it. Workers poll it, so it has its cache lines to itself.
llvm.mlir.global internal @gate(dense<0> : tensor<16xi64>) {alignment = 128 : i64} : !llvm.array<16 x i64>
llvm.mlir.global internal @is_busy(0 : i64) : i64
llvm.mlir.global internal @sleepers(0 : i64) : i64
llvm.mlir.global internal @workers(0 : i64) : i64
// The pthread of each worker, or null if it could not be started. There is room for MAX_THREADS.
llvm.mlir.global internal @pthreads(dense<0> : tensor<1024xi64>) : !llvm.array<1024 x i64>
// While this is set, a worker ends where it would sleep. The mutex guards it.
llvm.mlir.global internal @is_stopping(false) : i1
// The address of threads.py's `size`. Workers that it leaves over find no seat, and sleep.
llvm.mlir.global internal @size_at(0 : i64) : i64
llvm.mlir.global internal @patience(0 : i64) : i64
llvm.mlir.global internal @last_asked(0 : i64) : i64
// Task functions whose last job was short, at slots that their addresses choose.
llvm.mlir.global internal @short_tasks(dense<0> : tensor<61xi64>) : !llvm.array<61 x i64>
llvm.mlir.global internal @clock_id(0 : i32) : i32
// A thread whose value for this pthread key is not null runs its jobs without workers. -1 is no key.
llvm.mlir.global internal @single_threaded_key(0 : i64) : i64

// Also called in the child of a fork, where the workers are gone and the mutex may be held.
llvm.func @reset_threads(%size: !llvm.ptr, %patience: i64, %clock: i32, %single_threaded_key: i64) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %gate = llvm.mlir.addressof @gate : !llvm.ptr
  %is_busy_at = llvm.mlir.addressof @is_busy : !llvm.ptr
  %sleepers_at = llvm.mlir.addressof @sleepers : !llvm.ptr
  %workers_at = llvm.mlir.addressof @workers : !llvm.ptr
  %size_at = llvm.mlir.addressof @size_at : !llvm.ptr
  %patience_at = llvm.mlir.addressof @patience : !llvm.ptr
  %clock_at = llvm.mlir.addressof @clock_id : !llvm.ptr
  %single_threaded_key_at = llvm.mlir.addressof @single_threaded_key : !llvm.ptr
  llvm.call @pthread_mutex_init(%mutex, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.call @pthread_cond_init(%posted, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.store %zero, %gate : i64, !llvm.ptr
  llvm.store %zero, %is_busy_at : i64, !llvm.ptr
  llvm.store %zero, %sleepers_at : i64, !llvm.ptr
  llvm.store %zero, %workers_at : i64, !llvm.ptr
  %no = arith.constant false
  %is_stopping_at = llvm.mlir.addressof @is_stopping : !llvm.ptr
  llvm.store %no, %is_stopping_at : i1, !llvm.ptr
  llvm.store %size, %size_at : !llvm.ptr, !llvm.ptr
  llvm.store %patience, %patience_at : i64, !llvm.ptr
  llvm.store %clock, %clock_at : i32, !llvm.ptr
  llvm.store %single_threaded_key, %single_threaded_key_at : i64, !llvm.ptr
  llvm.return
}

// The tasks are in equal parts, and a thread starts with the same one in each job: what it wrote
// last time is still in its cache. Then it helps with the other parts. It claims a quarter of a
// part's rest at a time, so that runs are long at first, and short near the end.
llvm.func internal @work(%job: !llvm.ptr, %thread: i64) attributes {no_inline} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %shares = arith.constant 4 : i64
  %ok = arith.constant 0 : i32
  %fixed = llvm.load %job : !llvm.ptr -> !job
  %task = llvm.extractvalue %fixed[$job.task] : !job
  %call = llvm.extractvalue %fixed[$job.call] : !job
  %data = llvm.extractvalue %fixed[$job.data] : !job
  %count = llvm.extractvalue %fixed[$job.tasks] : !job
  %parts = llvm.extractvalue %fixed[$job.parts] : !job
  %claims = llvm.extractvalue %fixed[$job.claims] : !job
  %failed_at = llvm.getelementptr %job[0, $job.has_failed] : (!llvm.ptr) -> !llvm.ptr, !job
  llvm.br ^part(%zero : i64)
^part(%visited: i64):
  %turn = arith.addi %thread, %visited : i64
  %part = arith.remui %turn, %parts : i64
  %before = arith.muli %part, %count : i64
  %through = arith.addi %before, %count : i64
  %start = arith.divui %before, %parts : i64
  %end = arith.divui %through, %parts : i64
  %length = arith.subi %end, %start : i64
  %claimed_at = llvm.getelementptr %claims[%part] : (!llvm.ptr, i64) -> !llvm.ptr, !claims
  llvm.br ^claim
^claim:
  %has_failed = llvm.load %failed_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %claimed = llvm.load %claimed_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %rest = arith.subi %length, %claimed : i64
  %has_rest = arith.cmpi sgt, %rest, %zero : i64
  %is_well = arith.cmpi eq, %has_failed, %zero : i64
  %goes_on = arith.andi %has_rest, %is_well : i1
  llvm.cond_br %goes_on, ^take, ^next_part
^take:
  %share = arith.divsi %rest, %shares : i64
  %run = arith.maxsi %share, %one : i64
  %taken = llvm.atomicrmw add %claimed_at, %run monotonic : !llvm.ptr, i64
  %first = arith.addi %start, %taken : i64
  %past = arith.addi %first, %run : i64
  %stop = arith.minsi %past, %end : i64
  %any = arith.cmpi slt, %first, %end : i64
  llvm.cond_br %any, ^run(%first : i64), ^next_part
^run(%number: i64):
  %status = llvm.call %task(%call, %data, %number) : !llvm.ptr, (!llvm.ptr, !llvm.ptr, i64) -> i32
  %succeeded = arith.cmpi eq, %status, %ok : i32
  llvm.cond_br %succeeded, ^advance, ^failed
^advance:
  %following = arith.addi %number, %one : i64
  %more = arith.cmpi slt, %following, %stop : i64
  llvm.cond_br %more, ^run(%following : i64), ^claim
^next_part:
  %done = arith.addi %visited, %one : i64
  %is_left = arith.cmpi slt, %done, %parts : i64
  llvm.cond_br %is_left, ^part(%done : i64), ^return
^failed:
  llvm.store %one, %failed_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.br ^return
^return:
  llvm.return
}

llvm.func internal @nanoseconds() -> i64 {
  %two = arith.constant 2 : i64
  %billion = arith.constant 1000000000 : i64
  %time = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  %clock_at = llvm.mlir.addressof @clock_id : !llvm.ptr
  %clock = llvm.load %clock_at : !llvm.ptr -> i32
  llvm.call @clock_gettime(%clock, %time) : (i32, !llvm.ptr) -> i32
  %rest_at = llvm.getelementptr %time[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %seconds = llvm.load %time : !llvm.ptr -> i64
  %rest = llvm.load %rest_at : !llvm.ptr -> i64
  %whole = arith.muli %seconds, %billion : i64
  %now = arith.addi %whole, %rest : i64
  llvm.return %now : i64
}

// Watches the gate until it lies in [least, most], and says whether it came to that. It gives up
// after about as long as `sched_yield` takes, and then yields, as the awaited thread may lack a CPU.
llvm.func internal @watch_gate(%least: i64, %most: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %polls = arith.constant 16 : i64
  %gate = llvm.mlir.addressof @gate : !llvm.ptr
  llvm.br ^poll(%polls : i64)
^poll(%left: i64):
  %seen = llvm.load %gate atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %from_least = arith.cmpi uge, %seen, %least : i64
  %to_most = arith.cmpi ule, %seen, %most : i64
  %is_within = arith.andi %from_least, %to_most : i1
  llvm.cond_br %is_within, ^done, ^again
^again:
  llvm.call @relax() : () -> ()
  %fewer = arith.subi %left, %one : i64
  %is_left = arith.cmpi sgt, %fewer, %zero : i64
  llvm.cond_br %is_left, ^poll(%fewer : i64), ^yield
^yield:
  llvm.call @sched_yield() : () -> i32
  llvm.br ^done
^done:
  llvm.return %is_within : i1
}

llvm.func internal @worker(%number: !llvm.ptr) -> !llvm.ptr {
  %thread = llvm.ptrtoint %number : !llvm.ptr to i64
  %one = arith.constant 1 : i64
  %any = arith.constant -1 : i64
  %seat = arith.constant 0x100000000 : i64
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %gate = llvm.mlir.addressof @gate : !llvm.ptr
  %sleepers_at = llvm.mlir.addressof @sleepers : !llvm.ptr
  %patience_at = llvm.mlir.addressof @patience : !llvm.ptr
  %patience = llvm.load %patience_at : !llvm.ptr -> i64
  llvm.br ^idle
^idle:
  %since = llvm.call @nanoseconds() : () -> i64
  llvm.br ^watch
^watch:
  %has_opened = llvm.call @watch_gate(%seat, %any) : (i64, i64) -> i1
  llvm.cond_br %has_opened, ^look, ^tire
^look:
  %seen = llvm.load %gate atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %has_seat = arith.cmpi uge, %seen, %seat : i64
  llvm.cond_br %has_seat, ^sit, ^tire
^sit:
  %taken = arith.subi %seen, %seat : i64
  %joined = arith.addi %taken, %one : i64
  %exchange = llvm.cmpxchg %gate, %seen, %joined acquire monotonic : !llvm.ptr, i64
  %has_joined = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %has_joined, ^work, ^look
^work:
  %job_at = llvm.getelementptr %gate[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %job = llvm.load %job_at : !llvm.ptr -> !llvm.ptr
  llvm.call @work(%job, %thread) : (!llvm.ptr, i64) -> ()
  llvm.atomicrmw sub %gate, %one release : !llvm.ptr, i64
  llvm.br ^idle
^tire:
  %now = llvm.call @nanoseconds() : () -> i64
  %waited = arith.subi %now, %since : i64
  %is_patient = arith.cmpi ult, %waited, %patience : i64
  llvm.cond_br %is_patient, ^watch, ^sleep
^sleep:  // Either this sees the open gate, or `post` sees the sleeper.
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %is_stopping_at = llvm.mlir.addressof @is_stopping : !llvm.ptr
  %is_stopping = llvm.load %is_stopping_at : !llvm.ptr -> i1
  llvm.cond_br %is_stopping, ^end, ^wait
^end:
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.return %number : !llvm.ptr
^wait:
  llvm.atomicrmw add %sleepers_at, %one seq_cst : !llvm.ptr, i64
  %last_seen = llvm.load %gate atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %is_closed = arith.cmpi ult, %last_seen, %seat : i64
  scf.if %is_closed {
    llvm.call @pthread_cond_wait(%posted, %mutex) : (!llvm.ptr, !llvm.ptr) -> i32
  }
  llvm.atomicrmw sub %sleepers_at, %one seq_cst : !llvm.ptr, i64
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.br ^idle
}

llvm.func internal @slot_of(%task: !llvm.ptr) -> !llvm.ptr {
  %slots = arith.constant 61 : i64
  %short_tasks = llvm.mlir.addressof @short_tasks : !llvm.ptr
  %address = llvm.ptrtoint %task : !llvm.ptr to i64
  %number = arith.remui %address, %slots : i64
  %slot = llvm.getelementptr %short_tasks[%number] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  llvm.return %slot : !llvm.ptr
}

// Notes whether the job that `is_worth_waking` was asked about took less time than waking does.
llvm.func internal @note_length(%task: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %now = llvm.call @nanoseconds() : () -> i64
  %is_short = llvm.call @is_soon(%now) : (i64) -> i1
  %note = llvm.select %is_short, %task, %null : i1, !llvm.ptr
  %slot = llvm.call @slot_of(%task) : (!llvm.ptr) -> !llvm.ptr
  llvm.store %note, %slot : !llvm.ptr, !llvm.ptr
  llvm.return
}

llvm.func internal @is_soon(%now: i64) -> i1 {
  %patience_at = llvm.mlir.addressof @patience : !llvm.ptr
  %patience = llvm.load %patience_at : !llvm.ptr -> i64
  %asked_at = llvm.mlir.addressof @last_asked : !llvm.ptr
  %asked = llvm.load %asked_at : !llvm.ptr -> i64
  %since = arith.subi %now, %asked : i64
  %is_soon = arith.cmpi ult, %since, %patience : i64
  llvm.return %is_soon : i1
}

// Waking costs the caller about a usual task, and the worker arrives some tasks later. So a job of
// under 8 tasks wakes nobody if it was short last time, unless it follows another so closely that
// more are likely to come. The count alone does not tell: one task may sort a long row.
llvm.func internal @is_worth_waking(%job: !llvm.ptr) -> i1 {
  %many = arith.constant 8 : i64
  %count_at = llvm.getelementptr %job[0, $job.tasks] : (!llvm.ptr) -> !llvm.ptr, !job
  %count = llvm.load %count_at : !llvm.ptr -> i64
  %has_many = arith.cmpi sge, %count, %many : i64
  %task_at = llvm.getelementptr %job[0, $job.task] : (!llvm.ptr) -> !llvm.ptr, !job
  %task = llvm.load %task_at : !llvm.ptr -> !llvm.ptr
  %slot = llvm.call @slot_of(%task) : (!llvm.ptr) -> !llvm.ptr
  %short_task = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  %may_be_long = llvm.icmp "ne" %task, %short_task : !llvm.ptr
  %is_long = arith.ori %has_many, %may_be_long : i1
  %now = llvm.call @nanoseconds() : () -> i64
  %is_soon = llvm.call @is_soon(%now) : (i64) -> i1
  %asked_at = llvm.mlir.addressof @last_asked : !llvm.ptr
  llvm.store %now, %asked_at : i64, !llvm.ptr
  %worth = arith.ori %is_long, %is_soon : i1
  llvm.return %worth : i1
}

// Offers a job to `wanted` workers. It starts those that are missing, and wakes as many as the
// ones that are awake fall short by. Says whether they fell short.
llvm.func internal @post(%job: !llvm.ptr, %wanted: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %seat = arith.constant 0x100000000 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %gate = llvm.mlir.addressof @gate : !llvm.ptr
  %sleepers_at = llvm.mlir.addressof @sleepers : !llvm.ptr
  %workers_at = llvm.mlir.addressof @workers : !llvm.ptr
  %worker = llvm.mlir.addressof @worker : !llvm.ptr
  %pthreads = llvm.mlir.addressof @pthreads : !llvm.ptr
  %ok = arith.constant 0 : i32
  %job_at = llvm.getelementptr %gate[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %seats = arith.muli %wanted, %seat : i64
  llvm.store %job, %job_at : !llvm.ptr, !llvm.ptr
  llvm.store %seats, %gate atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  // If a thread cannot be started, the job merely has fewer workers.
  %started = llvm.load %workers_at : !llvm.ptr -> i64
  scf.for %k = %started to %wanted step %one : i64 {
    %after = arith.addi %k, %one : i64
    %number = llvm.inttoptr %after : i64 to !llvm.ptr
    %thread = llvm.getelementptr %pthreads[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %error = llvm.call @pthread_create(%thread, %null, %worker, %number) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %has_failed = arith.cmpi ne, %error, %ok : i32
    scf.if %has_failed {
      llvm.store %null, %thread : !llvm.ptr, !llvm.ptr
    }
    llvm.store %wanted, %workers_at : i64, !llvm.ptr
  }
  %workers = arith.maxsi %started, %wanted : i64
  %sleepers = llvm.load %sleepers_at atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %awake = arith.subi %workers, %sleepers : i64
  %to_wake = arith.subi %wanted, %awake : i64
  %wakes = arith.cmpi sgt, %to_wake, %zero : i64
  %is_worth_it = scf.if %wakes -> i1 {
    %worth = llvm.call @is_worth_waking(%job) : (!llvm.ptr) -> i1
    scf.yield %worth : i1
  } else {
    scf.yield %wakes : i1
  }
  scf.if %is_worth_it {  // Once the mutex is free, each of the sleepers is waiting.
    llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
    llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
    scf.for %k = %zero to %to_wake step %one : i64 {
      llvm.call @pthread_cond_signal(%posted) : (!llvm.ptr) -> i32
    }
  }
  llvm.return %wakes : i1
}

// Waits for the job that is running, and then ends the workers. A later job starts new ones.
llvm.func internal @stop_threads() {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %yes = arith.constant true
  %no = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.mlir.addressof @mutex : !llvm.ptr
  %posted = llvm.mlir.addressof @posted : !llvm.ptr
  %is_busy_at = llvm.mlir.addressof @is_busy : !llvm.ptr
  %is_stopping_at = llvm.mlir.addressof @is_stopping : !llvm.ptr
  %workers_at = llvm.mlir.addressof @workers : !llvm.ptr
  %pthreads = llvm.mlir.addressof @pthreads : !llvm.ptr
  llvm.br ^claim
^claim:
  %exchange = llvm.cmpxchg %is_busy_at, %zero, %one acquire monotonic : !llvm.ptr, i64
  %has_pool = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %has_pool, ^stop, ^yield
^yield:
  llvm.call @sched_yield() : () -> i32
  llvm.br ^claim
^stop:
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  llvm.store %yes, %is_stopping_at : i1, !llvm.ptr
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.call @pthread_cond_broadcast(%posted) : (!llvm.ptr) -> i32
  %workers = llvm.load %workers_at : !llvm.ptr -> i64
  scf.for %k = %zero to %workers step %one : i64 {
    %thread_at = llvm.getelementptr %pthreads[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %thread = llvm.load %thread_at : !llvm.ptr -> !llvm.ptr
    %was_started = llvm.icmp "ne" %thread, %null : !llvm.ptr
    scf.if %was_started {
      llvm.call @pthread_join(%thread, %null) : (!llvm.ptr, !llvm.ptr) -> i32
    }
  }
  llvm.store %no, %is_stopping_at : i1, !llvm.ptr
  llvm.store %zero, %workers_at : i64, !llvm.ptr
  llvm.store %zero, %is_busy_at atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
}

// How many threads may work on a job of the calling thread.
llvm.func internal @usable_threads() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %size_at = llvm.mlir.addressof @size_at : !llvm.ptr
  %size = llvm.load %size_at : !llvm.ptr -> !llvm.ptr
  %pool_size = llvm.load %size atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %single_threaded_key_at = llvm.mlir.addressof @single_threaded_key : !llvm.ptr
  %single_threaded_key = llvm.load %single_threaded_key_at : !llvm.ptr -> i64
  %null = llvm.mlir.zero : !llvm.ptr
  %has_key = arith.cmpi sge, %single_threaded_key, %zero : i64
  %flag = scf.if %has_key -> !llvm.ptr {
    %value = llvm.call @pthread_getspecific(%single_threaded_key) : (i64) -> !llvm.ptr
    scf.yield %value : !llvm.ptr
  } else {
    scf.yield %null : !llvm.ptr
  }
  %is_single_threaded = llvm.icmp "ne" %flag, %null : !llvm.ptr
  %threads = arith.select %is_single_threaded, %one, %pool_size : i64
  llvm.return %threads : i64
}

// Runs `task(call, data, k)` for each k below `count`, until one returns other than 0.
llvm.func internal @run_tasks(%call: !llvm.ptr, %task: !llvm.ptr, %data: !llvm.ptr, %count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %job = llvm.alloca %one x !job : (i64) -> !llvm.ptr
  %most_parts = arith.constant 64 : i64  // Further threads share them.
  %claims = llvm.alloca %most_parts x !claims {alignment = 128 : i64} : (i64) -> !llvm.ptr
  %is_busy_at = llvm.mlir.addressof @is_busy : !llvm.ptr
  %threads = llvm.call @usable_threads() : () -> i64
  %useful = arith.minsi %threads, %count : i64
  %fitting = arith.minsi %useful, %most_parts : i64
  %parts = arith.maxsi %fitting, %one : i64
  scf.for %part = %zero to %parts step %one : i64 {
    %claimed_at = llvm.getelementptr %claims[%part] : (!llvm.ptr, i64) -> !llvm.ptr, !claims
    llvm.store %zero, %claimed_at : i64, !llvm.ptr
  }
  %0 = llvm.mlir.zero : !job
  %1 = llvm.insertvalue %task, %0[$job.task] : !job
  %2 = llvm.insertvalue %call, %1[$job.call] : !job
  %3 = llvm.insertvalue %data, %2[$job.data] : !job
  %4 = llvm.insertvalue %count, %3[$job.tasks] : !job
  %5 = llvm.insertvalue %parts, %4[$job.parts] : !job
  %6 = llvm.insertvalue %claims, %5[$job.claims] : !job
  llvm.store %6, %job : !job, !llvm.ptr
  %wanted = arith.subi %useful, %one : i64
  %wants_help = arith.cmpi sgt, %wanted, %zero : i64
  llvm.cond_br %wants_help, ^claim, ^single_threaded
^claim:
  %exchange = llvm.cmpxchg %is_busy_at, %zero, %one acquire monotonic : !llvm.ptr, i64
  %has_pool = llvm.extractvalue %exchange[1] : !llvm.struct<(i64, i1)>
  llvm.cond_br %has_pool, ^shared, ^single_threaded
^single_threaded:
  llvm.call @work(%job, %zero) : (!llvm.ptr, i64) -> ()
  llvm.return
^shared:
  %were_asleep = llvm.call @post(%job, %wanted) : (!llvm.ptr, i64) -> i1
  llvm.call @work(%job, %zero) : (!llvm.ptr, i64) -> ()
  // Without seats no worker joins the job, so one that is slow to wake is not waited for.
  %gate = llvm.mlir.addressof @gate : !llvm.ptr
  %low_half = arith.constant 0xFFFFFFFF : i64
  llvm.atomicrmw _and %gate, %low_half monotonic : !llvm.ptr, i64
  llvm.br ^wait
^wait:
  %have_left = llvm.call @watch_gate(%zero, %zero) : (i64, i64) -> i1
  llvm.cond_br %have_left, ^done, ^wait
^done:
  scf.if %were_asleep {
    llvm.call @note_length(%task) : (!llvm.ptr) -> ()
  }
  llvm.store %zero, %is_busy_at atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
}
