# A worker gets the activities that it schedules straight back, which saves a round trip.
system.enableActivityEagerExecution:
  - value: true
# One partition is quicker for a few workers. Raise both for dozens.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1

# At the default of 20, each step of a run takes at least 50 ms.
history.transferProcessorMaxPollRPS:
  - value: 200
