"""The job client: the commands that run in a build or test job.

It and all that it imports run on CPython 3.10, with no compiled package. boto3 is imported only
to stage to S3.
"""
