"""The dual memory, written line by line from its paper with no thought for speed.

It is Algorithm 1 of Lourenço, Gama, Xing and Marreiros, "In-context Learning of Evolving Data
Streams with Tabular Foundational Models".
"""

from collections import Counter


class NaiveMemory:
    def __init__(self, short_size=750, long_size=250):
        self.short_size, self.long_size = short_size, long_size
        self.short, self.long, self.counts = [], [], Counter()

    def add(self, x, y):
        self.counts[y] += 0  # ties go to the class that was seen first
        self.short.append((x, y))
        if len(self.short) > self.short_size:
            self.long.append(self.short.pop(0))
            self.counts[self.long[-1][1]] += 1
        if len(self.long) > self.long_size:
            largest = max(self.counts, key=self.counts.get)
            self.long.pop([label for _, label in self.long].index(largest))
            self.counts[largest] -= 1

    def context(self):
        return self.long + self.short
