/** Changes a key's count and gives the new one. A key at 0 is deleted, so the map holds only what is in use. */
export function addCount<Key>(counts: Map<Key, number>, key: Key, change: number): number {
  const count = (counts.get(key) ?? 0) + change;
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
  return count;
}
