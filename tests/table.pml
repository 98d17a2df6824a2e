/*
 * The table's locking protocol, for the Spin model checker: `spin -run -O1 table.pml`.
 *
 * Two threads make two calls each, on one key or a stack of two, while time passes. There are
 * three keys and three slots, and the limit is one permit in two ticks. Spin tries every
 * interleaving for deadlock, a key in two slots, and an admission above the limit. With -DSTALE
 * the clock is not read again at the gate, and it must find a fault.
 */
#define SLOTS 3
#define WINDOW 2
#define HELD 0
#define VACANT 9
#define NONE 9

byte time = 0;
bool gate;
byte lock[SLOTS] = VACANT, tag[SLOTS], expiry[SLOTS];
/* Not part of the protocol: when each key may truly be admitted again. */
byte due[4];

/* Looks without a lock, one slot at a time. */
inline find(key, found) {
  found = NONE; i = 0;
  do
  :: atomic { i < SLOTS && found == NONE ->
       if :: tag[i] == key && (lock[i] == key || lock[i] == HELD) -> found = i :: else fi; i++ }
  :: else -> break
  od; i = 0
}

inline try_hold(slot, name, held) {
  atomic { held = (name != HELD && lock[slot] == name); if :: held -> lock[slot] = HELD :: else fi }
}

/* Any idle slot that can be locked, or none. */
inline claim(key, slot) {
  if :: slot = 0 :: slot = 1 :: slot = 2 fi;
  name = lock[slot];
  try_hold(slot, name, ok);
  if
  :: ok && expiry[slot] <= now ->
       atomic { assert(lock[0] != key && lock[1] != key && lock[2] != key); tag[slot] = key }
  :: ok && expiry[slot] > now -> lock[slot] = name; slot = NONE
  :: !ok -> slot = NONE
  fi; name = 0
}

inline spend(key, slot) {
  atomic { assert(now >= due[key]); due[key] = now + WINDOW; expiry[slot] = now + WINDOW }
}

proctype caller(byte a; byte b) {
  byte calls, now, i, name, first, second;
  bool ok, entered, stack;
  do
  :: calls == 2 -> break
  :: else ->
    atomic { calls++; if :: stack = true :: stack = false fi; second = NONE };
    now = time;
again:
    find(a, first);
    if :: stack -> find(b, second) :: else fi;
    if
    :: !entered && (first == NONE || (stack && second == NONE)) ->
         atomic { !gate -> gate = true; entered = true };
#ifndef STALE
         now = time;
#endif
         goto again
    :: else
    fi;
    /* All or none: nobody waits while holding a slot. */
    if :: first != NONE -> try_hold(first, a, ok); if :: !ok -> goto again :: else fi :: else fi;
    if
    :: second != NONE -> try_hold(second, b, ok);
         if :: !ok -> if :: first != NONE -> lock[first] = a :: else fi; goto again :: else fi
    :: else
    fi;
    if
    :: (first == NONE || expiry[first] <= now) && (second == NONE || expiry[second] <= now) ->
         if :: first == NONE -> claim(a, first) :: else fi;
         if :: stack && second == NONE -> claim(b, second) :: else fi;
         if :: first != NONE -> spend(a, first) :: else fi;
         if :: second != NONE -> spend(b, second) :: else fi
    :: else
    fi;
    if :: entered -> atomic { gate = false; entered = false } :: else fi;
    if :: first != NONE -> lock[first] = a :: else fi;
    if :: second != NONE -> lock[second] = b :: else fi
  od
}

/* Under the gate, moves a partition to an idle slot or gives an idle slot to a third key. */
proctype newcomer() {
  byte now, name, from, to, tenant;
  bool ok;
  atomic { !gate -> gate = true };
  now = time;
  claim(3, to);
  if
  :: to != NONE -> expiry[to] = 0; from = (to + 1) % SLOTS; tenant = lock[from];
       try_hold(from, tenant, ok);
       if
       :: ok -> tag[to] = tenant; expiry[to] = expiry[from]; expiry[from] = 0; lock[to] = tenant; lock[from] = VACANT
       :: else -> lock[to] = 3
       fi
  :: else
  fi;
  gate = false
}

init {
  atomic { run caller(1, 2); run caller(2, 1); run newcomer() };
  time = WINDOW
}
