/*
 * The table's locking protocol, for the Spin model checker: `spin -run -O1 table.pml`.
 *
 * Two threads make two calls and one, each on one key or a stack of two, while time passes and a
 * third thread moves a partition. There are three keys and three slots, and the limit is one permit
 * in two ticks. Spin tries every interleaving for deadlock, a key in two slots, an admission above
 * the limit, and a refusal below it. It must find a fault with -DSTALE, where the gate never reads
 * the clock again, and with -DTRUSTING, where a refusal does not check the slot's version.
 */
#define SLOTS 3
#define WINDOW 2
#define NONE 9

byte time = 0;
bool gate, held[SLOTS];
byte digest[SLOTS], expiry[SLOTS];
/* Stands for versions: the slot that each thread has seen free, until somebody locks it. */
byte whole[4] = NONE;
/* Not part of the protocol: when each key may truly be admitted again. */
byte due[4];

inline glance(slot) {
  whole[_pid] = (held[slot] -> NONE : slot)
}

/* Looks without a lock, one slot at a time, and reads the version before the digest. */
inline find(key, slot) {
  slot = 0;
  do
  :: atomic { slot == SLOTS -> slot = NONE; whole[_pid] = NONE }; break
  :: else -> glance(slot);
       if :: digest[slot] == key -> break :: else -> slot++ fi
  od
}

inline try_hold(slot) {
  d_step {
    ok = (whole[_pid] == slot); whole[_pid] = NONE;
    if
    :: ok -> held[slot] = true;
         for (i : 1 .. 3) { if :: whole[i] == slot -> whole[i] = NONE :: else fi }; i = 0
    :: else
    fi
  }
}

inline release(slot) {
  atomic { if :: slot != NONE -> held[slot] = false; slot = NONE :: else fi }
}

inline enter() {
  atomic { !gate -> gate = true };
#ifndef STALE
  now = time
#endif
}

/* At the gate, waits for a partition's lock. */
inline hold(key, slot) {
  do
  :: find(key, slot);
     if :: slot == NONE -> break :: else fi;
     try_hold(slot);
     if :: ok -> break :: else -> !held[slot] fi
  od
}

/* Any idle slot that can be locked, or none. */
inline claim(key, slot) {
  if :: slot = 0 :: slot = 1 :: slot = 2 fi;
  glance(slot);
  try_hold(slot);
  if
  :: ok && expiry[slot] <= now ->
       atomic { assert(digest[0] != key && digest[1] != key && digest[2] != key); digest[slot] = key }
  :: ok && expiry[slot] > now -> release(slot)
  :: !ok -> slot = NONE
  fi
}

inline spend(key, slot) {
  atomic { assert(now >= due[key]); due[key] = now + WINDOW; expiry[slot] = now + WINDOW }
}

#define FREE(slot) (slot == NONE || expiry[slot] <= now)

proctype caller(byte a; byte b; byte calls) {
  byte now, i, first = NONE, second = NONE;
  bool ok, stack, new_a, new_b;
  do
  :: calls == 0 -> break
  :: else ->
    atomic { calls--; if :: stack = true :: stack = false fi; now = time };
again:
    find(a, first);
    if :: first == NONE -> goto at_gate :: else fi;
    if
    :: !stack && expiry[first] > now ->
#ifndef TRUSTING
         if :: whole[_pid] != first -> goto again :: else fi;
#endif
         atomic { assert(now < due[a]); first = NONE; whole[_pid] = NONE };
         goto done
    :: else
    fi;
    try_hold(first);
    if :: !ok -> goto again :: else fi;
    /* Away from the gate, nobody waits while holding a slot. */
    if
    :: stack -> find(b, second);
         if :: second == NONE -> release(first); goto at_gate :: else fi;
         try_hold(second);
         if :: !ok -> second = NONE; release(first); goto again :: else fi
    :: else
    fi;
    if
    :: FREE(first) && FREE(second) -> if :: stack -> spend(b, second) :: else fi; release(second); spend(a, first)
    :: else -> release(second)
    fi;
    release(first);
    goto done;
at_gate:
    enter();
    hold(a, first);
    if :: stack -> hold(b, second) :: else fi;
    if
    :: FREE(first) && FREE(second) ->
         new_a = first == NONE; new_b = stack && second == NONE;
         if :: second != NONE -> spend(b, second) :: else fi;
         if :: first != NONE -> spend(a, first) :: else fi
    :: else
    fi;
    release(second); release(first);
    if :: new_a -> claim(a, first); if :: first != NONE -> spend(a, first) :: else fi; release(first) :: else fi;
    if :: new_b -> claim(b, first); if :: first != NONE -> spend(b, first) :: else fi; release(first) :: else fi;
    atomic { gate = false; new_a = false; new_b = false };
done:
    skip
  od
}

/* At the gate, gives a third key an idle slot, or moves a partition there and takes its place. */
proctype newcomer() {
  byte now, i, from, to;
  bool ok;
  now = time;
  enter();
  claim(3, to);
  if
  :: to != NONE -> from = (to + 1) % SLOTS; glance(from);
       try_hold(from);
       if
       :: ok -> digest[to] = digest[from]; expiry[to] = expiry[from]; expiry[from] = 0; digest[from] = 3;
            release(to); spend(3, from); release(from)
       :: else -> spend(3, to); release(to)
       fi
  :: else
  fi;
  gate = false
}

init {
  atomic { run caller(1, 2, 2); run caller(2, 1, 1); run newcomer() };
  time = WINDOW
}
