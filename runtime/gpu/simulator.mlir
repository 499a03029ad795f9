// Runs the threads of a simulated kernel, which are coroutines, and watches their accesses.
//
// Blocks run one after another. Within a block, a warp runs as far as it can before the next one
// starts, and within a warp a thread does, so code that lacks a barrier meets the worst order.
// simulator.py writes the globals that describe a launch, and reads @fault. The structs and
// the names after a dollar sign are those of layouts.py.

// Each thread's `State`. Its site tells at which barrier or shuffle it waits.
memref.global @states : memref<1024xi64> = dense<0>
memref.global @sites : memref<1024xi64> = dense<0>
memref.global @offered : memref<1024xi64> = dense<0>
memref.global @sources : memref<1024xi64> = dense<0>
memref.global @received : memref<1024xi64> = dense<0>
memref.global @handles : memref<1024xi64> = dense<0>
memref.global @frames : memref<2x1024xi64> = dense<0>  // Each thread's address and capacity.

// The running thread and block, and the epoch, which each barrier and each block advances.
memref.global @now : memref<3xi64> = dense<0>

// For the block's x, y and z and then the grid's: the extent, and the distance of one step.
memref.global @axes : memref<2x6xi64> = dense<1>

// The start and the end of each buffer and shared array that the kernel was given.
memref.global @range_count : memref<i64> = dense<0>
memref.global @ranges : memref<8192x2xi64> = dense<0>

// For each byte of shared memory: the last write and the last read, as epoch * 2048 + thread.
// Thread 1024 stands for several readers.
memref.global @shared : memref<131072xi8> = dense<0> {alignment = 256}
memref.global @shadow : memref<131072x2xi64> = dense<0>

// A `report` of what has ended the launch.
memref.global @fault : memref<6xi64> = dense<0>
llvm.mlir.global internal @escape(dense<0> : tensor<128xi64>) {alignment = 64} : !llvm.array<128 x i64>

llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {passthrough = ["returns_twice"]}
llvm.func @_longjmp(!llvm.ptr, i32) attributes {passthrough = ["noreturn"]}
llvm.func @aligned_alloc(i64, i64) -> i64
llvm.func @free(i64)

func.func private @current(%which: index) -> i64 {
  %now = memref.get_global @now : memref<3xi64>
  %value = memref.load %now[%which] : memref<3xi64>
  return %value : i64
}

func.func private @thread() -> index {
  %c0 = arith.constant 0 : index
  %number = call @current(%c0) : (index) -> i64
  %thread = arith.index_cast %number : i64 to index
  return %thread : index
}

// Ends the launch. The coroutines own nothing, so they need no unwinding.
func.func private @report(%kind: i64, %thread: index, %first: i64, %second: i64, %third: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %block = call @current(%c1) : (index) -> i64
  %number = arith.index_cast %thread : index to i64
  %0 = llvm.mlir.poison : vector<6xi64>
  %1 = vector.insert %kind, %0[$report.fault] : i64 into vector<6xi64>
  %2 = vector.insert %block, %1[$report.block] : i64 into vector<6xi64>
  %3 = vector.insert %number, %2[$report.thread] : i64 into vector<6xi64>
  %4 = vector.insert %first, %3[$report.first_detail] : i64 into vector<6xi64>
  %5 = vector.insert %second, %4[$report.second_detail] : i64 into vector<6xi64>
  %6 = vector.insert %third, %5[$report.third_detail] : i64 into vector<6xi64>
  %fault = memref.get_global @fault : memref<6xi64>
  vector.store %6, %fault[%c0] : memref<6xi64>, vector<6xi64>
  %escape = llvm.mlir.addressof @escape : !llvm.ptr
  llvm.call @_longjmp(%escape, %one) : (!llvm.ptr, i32) -> ()
  return
}

// What kernels call.

func.func @sim_extent(%axis: index) -> i64 {
  %c0 = arith.constant 0 : index
  %axes = memref.get_global @axes : memref<2x6xi64>
  %extent = memref.load %axes[%c0, %axis] : memref<2x6xi64>
  return %extent : i64
}

func.func @sim_position(%axis: index) -> i64 {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %axes = memref.get_global @axes : memref<2x6xi64>
  %which = arith.divui %axis, %c3 : index
  %number = call @current(%which) : (index) -> i64
  %extent = call @sim_extent(%axis) : (index) -> i64
  %distance = memref.load %axes[%c1, %axis] : memref<2x6xi64>
  %steps = arith.divui %number, %distance : i64
  %position = arith.remui %steps, %extent : i64
  return %position : i64
}

func.func @sim_lane() -> index {
  %c31 = arith.constant 31 : index
  %thread = call @thread() : () -> index
  %lane = arith.andi %thread, %c31 : index
  return %lane : index
}

func.func @sim_shared(%offset: index) -> index {
  %shared = memref.get_global @shared : memref<131072xi8>
  %start = memref.extract_aligned_pointer_as_index %shared : memref<131072xi8> -> index
  %address = arith.addi %start, %offset : index
  return %address : index
}

func.func @sim_frame(%length: i64) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %line = arith.constant 64 : i64
  %thread = call @thread() : () -> index
  %frames = memref.get_global @frames : memref<2x1024xi64>
  %capacity = memref.load %frames[%c1, %thread] : memref<2x1024xi64>
  %is_small = arith.cmpi ult, %capacity, %length : i64
  scf.if %is_small {
    %old = memref.load %frames[%c0, %thread] : memref<2x1024xi64>
    llvm.call @free(%old) : (i64) -> ()
    %lines = arith.ceildivui %length, %line : i64
    %enough = arith.muli %lines, %line : i64
    %new = llvm.call @aligned_alloc(%line, %enough) : (i64, i64) -> i64
    memref.store %new, %frames[%c0, %thread] : memref<2x1024xi64>
    memref.store %enough, %frames[%c1, %thread] : memref<2x1024xi64>
  }
  %frame = memref.load %frames[%c0, %thread] : memref<2x1024xi64>
  return %frame : i64
}

func.func @sim_wait(%state: i64, %site: i64, %value: i64, %source: i64) {
  %thread = call @thread() : () -> index
  %states = memref.get_global @states : memref<1024xi64>
  %sites = memref.get_global @sites : memref<1024xi64>
  %offered = memref.get_global @offered : memref<1024xi64>
  %sources = memref.get_global @sources : memref<1024xi64>
  memref.store %state, %states[%thread] : memref<1024xi64>
  memref.store %site, %sites[%thread] : memref<1024xi64>
  memref.store %value, %offered[%thread] : memref<1024xi64>
  memref.store %source, %sources[%thread] : memref<1024xi64>
  return
}

func.func @sim_received() -> i64 {
  %thread = call @thread() : () -> index
  %received = memref.get_global @received : memref<1024xi64>
  %value = memref.load %received[%thread] : memref<1024xi64>
  return %value : i64
}

// `kind` is an `Access`.
func.func @sim_access(%address: i64, %length: i64, %alignment: i64, %kind: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %atomic = arith.constant $Access.ATOMIC : i64
  %out_of_bounds = arith.constant $Fault.OUT_OF_BOUNDS : i64
  %misaligned = arith.constant $Fault.MISALIGNED : i64
  %shared_bytes = arith.constant 131072 : index
  %false = arith.constant false
  %thread = call @thread() : () -> index
  %ranges = memref.get_global @ranges : memref<8192x2xi64>
  %range_count = memref.get_global @range_count : memref<i64>
  %count_word = memref.load %range_count[] : memref<i64>
  %count = arith.index_cast %count_word : i64 to index
  %last = arith.addi %address, %length : i64
  %is_owned = scf.for %k = %c0 to %count step %c1 iter_args(%found = %false) -> i1 {
    %start = memref.load %ranges[%k, %c0] : memref<8192x2xi64>
    %end = memref.load %ranges[%k, %c1] : memref<8192x2xi64>
    %after_start = arith.cmpi sge, %address, %start : i64
    %before_end = arith.cmpi ule, %last, %end : i64
    %is_inside = arith.andi %after_start, %before_end : i1
    %either = arith.ori %found, %is_inside : i1
    scf.yield %either : i1
  }
  %is_stray = arith.cmpi eq, %is_owned, %false : i1
  scf.if %is_stray {
    func.call @report(%out_of_bounds, %thread, %address, %length, %kind) : (i64, index, i64, i64, i64) -> ()
  }
  %low_bits = arith.subi %alignment, %one : i64
  %excess = arith.andi %address, %low_bits : i64
  %is_misaligned = arith.cmpi ne, %excess, %zero : i64
  scf.if %is_misaligned {
    func.call @report(%misaligned, %thread, %address, %alignment, %kind) : (i64, index, i64, i64, i64) -> ()
  }
  %origin = call @sim_shared(%c0) : (index) -> index
  %at = arith.index_cast %address : i64 to index
  %first = arith.subi %at, %origin : index
  %is_shared = arith.cmpi ult, %first, %shared_bytes : index
  %is_plain = arith.cmpi ne, %kind, %atomic : i64
  %is_watched = arith.andi %is_shared, %is_plain : i1
  scf.if %is_watched {
    %bytes = arith.index_cast %length : i64 to index
    %stop = arith.addi %first, %bytes : index
    scf.for %byte = %first to %stop step %c1 {
      func.call @watch(%byte, %thread, %kind) : (index, index, i64) -> ()
    }
  }
  return
}

// Two threads race if they touch a byte between the same barriers, and one of them writes it.
func.func private @watch(%byte: index, %thread: index, %kind: i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %write = arith.constant $Access.WRITE : i64
  %race = arith.constant $Fault.RACE : i64
  %several = arith.constant 1024 : i64
  %span = arith.constant 2048 : i64
  %epoch = call @current(%c2) : (index) -> i64
  %begin = arith.muli %epoch, %span : i64
  %number = arith.index_cast %thread : index to i64
  %own = arith.addi %begin, %number : i64
  %shadow = memref.get_global @shadow : memref<131072x2xi64>
  %writer = memref.load %shadow[%byte, %c0] : memref<131072x2xi64>
  %reader = memref.load %shadow[%byte, %c1] : memref<131072x2xi64>
  %was_written = arith.cmpi sge, %writer, %begin : i64
  %by_another = arith.cmpi ne, %writer, %own : i64
  %another_wrote = arith.andi %was_written, %by_another : i1
  %was_read = arith.cmpi sge, %reader, %begin : i64
  %not_by_us = arith.cmpi ne, %reader, %own : i64
  %another_read = arith.andi %was_read, %not_by_us : i1
  %writes = arith.cmpi eq, %kind, %write : i64
  %overwrites = arith.andi %writes, %another_read : i1
  %races = arith.ori %another_wrote, %overwrites : i1
  scf.if %races {
    %rival = arith.select %another_wrote, %writer, %reader : i64
    %other = arith.subi %rival, %begin : i64
    %offset = arith.index_cast %byte : index to i64
    func.call @report(%race, %thread, %offset, %other, %kind) : (i64, index, i64, i64, i64) -> ()
  }
  %shared_read = arith.addi %begin, %several : i64
  %readers = arith.select %another_read, %shared_read, %own : i64
  %stamp = arith.select %writes, %own, %readers : i64
  %column = arith.select %writes, %c0, %c1 : index
  memref.store %stamp, %shadow[%byte, %column] : memref<131072x2xi64>
  return
}

// The scheduler.

func.func private @in_order(%k: index, %count: index, %backward: i1) -> index {
  %c1 = arith.constant 1 : index
  %last = arith.subi %count, %c1 : index
  %mirrored = arith.subi %last, %k : index
  %number = arith.select %backward, %mirrored, %k : index
  return %number : index
}

func.func private @new_epoch() {
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i64
  %now = memref.get_global @now : memref<3xi64>
  %epoch = memref.load %now[%c2] : memref<3xi64>
  %next = arith.addi %epoch, %one : i64
  memref.store %next, %now[%c2] : memref<3xi64>
  return
}

// Runs a new or ready thread until it waits or returns.
func.func private @advance(%kernel: !llvm.ptr, %parameters: !llvm.ptr, %thread: index) {
  %c0 = arith.constant 0 : index
  %new = arith.constant $State.NEW : i64
  %returned = arith.constant $State.RETURNED : i64
  %now = memref.get_global @now : memref<3xi64>
  %states = memref.get_global @states : memref<1024xi64>
  %handles = memref.get_global @handles : memref<1024xi64>
  %state = memref.load %states[%thread] : memref<1024xi64>
  %can_run = arith.cmpi ult, %state, %returned : i64
  scf.if %can_run {
    %number = arith.index_cast %thread : index to i64
    memref.store %number, %now[%c0] : memref<3xi64>
    memref.store %returned, %states[%thread] : memref<1024xi64>
    %is_new = arith.cmpi eq, %state, %new : i64
    scf.if %is_new {
      %handle = llvm.call %kernel(%parameters) : !llvm.ptr, (!llvm.ptr) -> !llvm.ptr
      %address = llvm.ptrtoint %handle : !llvm.ptr to i64
      memref.store %address, %handles[%thread] : memref<1024xi64>
    } else {
      %address = memref.load %handles[%thread] : memref<1024xi64>
      %handle = llvm.inttoptr %address : i64 to !llvm.ptr
      llvm.intr.coro.resume %handle : !llvm.ptr
    }
  }
  return
}

// If any of the threads waits in `state`, all that have not exited must, at the same site. They
// are then ready. The fault's kind has the state's number.
func.func private @release(%first: index, %stop: index, %state: i64) -> i1 {
  %c1 = arith.constant 1 : index
  %ready = arith.constant $State.READY : i64
  %exited = arith.constant $State.EXITED : i64
  %states = memref.get_global @states : memref<1024xi64>
  %sites = memref.get_global @sites : memref<1024xi64>
  %waiter = scf.for %thread = %first to %stop step %c1 iter_args(%found = %stop) -> index {
    %its = memref.load %states[%thread] : memref<1024xi64>
    %waits = arith.cmpi eq, %its, %state : i64
    %candidate = arith.select %waits, %thread, %stop : index
    %lowest = arith.minui %found, %candidate : index
    scf.yield %lowest : index
  }
  %any = arith.cmpi ne, %waiter, %stop : index
  scf.if %any {
    %site = memref.load %sites[%waiter] : memref<1024xi64>
    scf.for %thread = %first to %stop step %c1 {
      %its = memref.load %states[%thread] : memref<1024xi64>
      %is_there = arith.cmpi ne, %its, %exited : i64
      scf.if %is_there {
        %its_site = memref.load %sites[%thread] : memref<1024xi64>
        %does_not_wait = arith.cmpi ne, %its, %state : i64
        %is_elsewhere = arith.cmpi ne, %its_site, %site : i64
        %diverged = arith.ori %does_not_wait, %is_elsewhere : i1
        scf.if %diverged {
          %other = arith.index_cast %thread : index to i64
          func.call @report(%state, %waiter, %other, %its, %site) : (i64, index, i64, i64, i64) -> ()
        }
        memref.store %ready, %states[%thread] : memref<1024xi64>
      }
    }
  }
  return %any : i1
}

// Runs a warp through its shuffles, until each thread is at a barrier or has ended.
func.func private @run_warp(%kernel: !llvm.ptr, %parameters: !llvm.ptr, %first: index, %stop: index, %backward: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at_shuffle = arith.constant $State.AT_SHUFFLE : i64
  %offered = memref.get_global @offered : memref<1024xi64>
  %sources = memref.get_global @sources : memref<1024xi64>
  %received = memref.get_global @received : memref<1024xi64>
  %lanes = arith.subi %stop, %first : index
  scf.while : () -> () {
    scf.for %k = %c0 to %lanes step %c1 {
      %lane = func.call @in_order(%k, %lanes, %backward) : (index, index, i1) -> index
      %thread = arith.addi %first, %lane : index
      func.call @advance(%kernel, %parameters, %thread) : (!llvm.ptr, !llvm.ptr, index) -> ()
    }
    %shuffles = func.call @release(%first, %stop, %at_shuffle) : (index, index, i64) -> i1
    scf.condition(%shuffles)
  } do {
    scf.for %thread = %first to %stop step %c1 {
      %source_word = memref.load %sources[%thread] : memref<1024xi64>
      %source_lane = arith.index_cast %source_word : i64 to index
      %source = arith.addi %first, %source_lane : index
      %value = memref.load %offered[%source] : memref<1024xi64>
      memref.store %value, %received[%thread] : memref<1024xi64>
    }
    scf.yield
  }
  return
}

func.func private @run_grid(%kernel: !llvm.ptr, %parameters: !llvm.ptr, %blocks: index, %threads: index, %shared_bytes: index, %garbage: i8, %backward: i1) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %new = arith.constant $State.NEW : i64
  %at_barrier = arith.constant $State.AT_BARRIER : i64
  %now = memref.get_global @now : memref<3xi64>
  %states = memref.get_global @states : memref<1024xi64>
  %shared = memref.get_global @shared : memref<131072xi8>
  %warps = arith.ceildivui %threads, %c32 : index
  scf.for %b = %c0 to %blocks step %c1 {
    %block = func.call @in_order(%b, %blocks, %backward) : (index, index, i1) -> index
    %number = arith.index_cast %block : index to i64
    memref.store %number, %now[%c1] : memref<3xi64>
    scf.for %byte = %c0 to %shared_bytes step %c1 {
      memref.store %garbage, %shared[%byte] : memref<131072xi8>
    }
    scf.for %thread = %c0 to %threads step %c1 {
      memref.store %new, %states[%thread] : memref<1024xi64>
    }
    scf.while : () -> () {
      func.call @new_epoch() : () -> ()
      scf.for %w = %c0 to %warps step %c1 {
        %warp = func.call @in_order(%w, %warps, %backward) : (index, index, i1) -> index
        %first = arith.muli %warp, %c32 : index
        %end = arith.addi %first, %c32 : index
        %stop = arith.minui %end, %threads : index
        func.call @run_warp(%kernel, %parameters, %first, %stop, %backward) : (!llvm.ptr, !llvm.ptr, index, index, i1) -> ()
      }
      %met = func.call @release(%c0, %threads, %at_barrier) : (index, index, i64) -> i1
      scf.condition(%met)
    } do {
      scf.yield
    }
  }
  return
}

// Returns 0, or 1 after a fault.
func.func @launch(%kernel: !llvm.ptr, %parameters: !llvm.ptr, %blocks: index, %threads: index, %shared_bytes: index, %garbage: i8, %order: i64) -> i32 {
  %zero = arith.constant 0 : i32
  %backward = arith.trunci %order : i64 to i1
  %escape = llvm.mlir.addressof @escape : !llvm.ptr
  %has_escaped = llvm.call @_setjmp(%escape) : (!llvm.ptr) -> i32
  %is_first = arith.cmpi eq, %has_escaped, %zero : i32
  scf.if %is_first {
    func.call @run_grid(%kernel, %parameters, %blocks, %threads, %shared_bytes, %garbage, %backward) : (!llvm.ptr, !llvm.ptr, index, index, index, i8, i1) -> ()
  }
  return %has_escaped : i32
}
