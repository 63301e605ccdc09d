"""The job client: the commands that run in a build or test job.

This package and all that it imports must run on CPython 3.10, with no compiled dependency. boto3 is
imported only to stage to S3.
"""
